import { z } from 'zod'
import { getView } from '../../../actors/view/accessors.ts'
import type { View } from '../../../actors/view/view.ts'
import type { Environment } from '../../../runtime/base/environment.ts'
import type { Highway } from '../../../runtime/highway/highway.ts'
import type { ActorInspector } from '../../../runtime/inspection/actor-inspector.ts'
import type { BacklogInspector } from '../../../runtime/inspection/backlog-inspector.ts'
import type { HealthRegistry } from '../../../runtime/observability/health-registry.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import { describeOperation, parseViewAndKey, requestSchemas } from '../common/request-schemas.ts'

interface Dependencies {
  readonly env: Environment
  readonly views: readonly View[]
  readonly health: HealthRegistry
  readonly highway: Highway
  readonly actorInspector: ActorInspector
  readonly backlogInspector: BacklogInspector
}

export function registerInspectionRoutes(app: App, dependencies: Dependencies): void {
  const { env, views, health, highway, actorInspector, backlogInspector } = dependencies

  app.get(
    '/actors/:view/:key',
    { schema: { ...describeOperation('Inspect an actor'), params: requestSchemas.viewAndKey } },
    ({ params }) => {
      const { view, key } = parseViewAndKey(views, params)
      return actorInspector.inspect(view, key)
    },
  )

  app.get('/hosts', { schema: describeOperation('List the hosts, with their partitions and lag') }, () =>
    backlogInspector.listHosts(),
  )

  app.get('/health', { schema: describeOperation("List this process's failing and stalled parts") }, () => ({
    problems: health
      .getFailures()
      .map(({ part, message, sinceMs }) => ({ part, message, since: new Date(sinceMs) })),
    stalls: health.getStalls().map(({ part, sinceMs }) => ({ part, since: new Date(sinceMs) })),
  }))

  app.get(
    '/late',
    {
      schema: {
        ...describeOperation('List the keys that have waited longest'),
        querystring: z.object({ limit: requestSchemas.limit }),
      },
    },
    async ({ query }) => {
      const { late, warnings } = await backlogInspector.listLateKeys(query.limit)
      const nowMs = env.now()
      return {
        late: late.map(({ sinceMs, ...entry }) => ({
          ...entry,
          since: new Date(sinceMs),
          waitedMs: nowMs - sinceMs,
        })),
        warnings,
      }
    },
  )

  app.post(
    '/late/highway',
    {
      schema: {
        ...describeOperation('Send the keys that have waited longest to the Highway'),
        body: z.strictObject({ limit: requestSchemas.limit }).nullish(),
      },
    },
    async ({ body }, reply) => {
      const { late, warnings } = await backlogInspector.listLateKeys(requestSchemas.limit.parse(body?.limit))
      const jobs = []
      for (const [viewName, entries] of Map.groupBy(late, ({ view }) => view)) {
        const keys = entries.map(({ key }) => key)
        const id = await mapToUnavailable(
          'Redis',
          highway.enqueue(getView(views, viewName), keys, { reason: 'late' }),
        )
        jobs.push({ id, view: viewName, keys })
      }
      return reply.code(202).send({ jobs, warnings })
    },
  )
}
