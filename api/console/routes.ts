import type { Options } from '../../runtime/base/options.ts'
import type { MetricsInspector } from '../../runtime/inspection/metrics-inspector.ts'
import { toDisplayJson } from '../../runtime/read-path/display-json.ts'
import { createAuthHook } from '../http/common/access.ts'
import type { App } from '../http/common/app.ts'
import { mapToUnavailable } from '../http/common/problem.ts'
import { parseViewAndKey, requestSchemas } from '../http/common/request-schemas.ts'
import { registerAssetRoutes } from './assets.ts'
import {
  type ConsoleQueryDependencies,
  compareDocuments,
  listKeyHistories,
  listOwed,
} from './console-queries.ts'
import { createConsoleMetadata } from './metadata.ts'
import { type QueueBoardDependencies, registerQueueBoardRoutes } from './queue-board.ts'

interface Dependencies extends ConsoleQueryDependencies, QueueBoardDependencies {
  readonly options: Pick<Options, 'namespace'>
  readonly metricsInspector: MetricsInspector
  readonly hasDemoRoutes: boolean
}

const hiddenRoute = { schema: { hide: true } }
const hiddenKeyRoute = { schema: { hide: true, params: requestSchemas.viewAndKey } }

/** The console's assets, and the private routes that it uses in addition to the documented operations. */
export async function registerConsoleRoutes(app: App, dependencies: Dependencies): Promise<void> {
  const { views, options, jobs, tokens, metricsInspector, hasDemoRoutes } = dependencies
  const metadata = createConsoleMetadata(views, {
    namespace: options.namespace,
    storefront: hasDemoRoutes,
    queues: jobs.getRawQueue !== undefined,
  })

  registerAssetRoutes(app)
  await registerQueueBoardRoutes(app, dependencies)
  await app.register(async (scope: App) => {
    scope.addHook('onRequest', createAuthHook(tokens))
    scope.setReplySerializer((payload) => toDisplayJson(payload))

    scope.get('/ops/console/metadata', hiddenRoute, () => metadata)
    scope.get('/ops/console/metrics', hiddenRoute, () => metricsInspector.getClusterMetrics())
    scope.get('/ops/console/owed', hiddenRoute, () => mapToUnavailable('The store', listOwed(dependencies)))
    scope.get('/ops/console/comparison/:view/:key', hiddenKeyRoute, ({ params }) => {
      const { view, key } = parseViewAndKey(views, params)
      return compareDocuments(dependencies, view, key)
    })
    scope.get('/ops/console/history/:view/:key', hiddenKeyRoute, ({ params }) => {
      const { view, key } = parseViewAndKey(views, params)
      return mapToUnavailable("The history's store", listKeyHistories(dependencies, view, key))
    })
  })
}
