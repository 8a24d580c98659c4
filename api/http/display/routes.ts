import { ThorError } from '../../../actors/core/error.ts'
import type { Output } from '../../../actors/view/output.ts'
import type { View } from '../../../actors/view/view.ts'
import type { HistoryReader } from '../../../runtime/history/history-reader.ts'
import { createRefillingError } from '../../../runtime/read-path/absence-verifier.ts'
import type { UnavailableOutputs } from '../../../runtime/sweeps/full-load-reconciler.ts'
import type { AuthHook } from '../common/access.ts'
import type { App } from '../common/app.ts'
import type { OutputRouteDependencies } from './dependencies.ts'
import { registerHistoryRoutes } from './history.ts'
import { registerKeyRoutes } from './keys.ts'
import { registerQueryRoute } from './queries.ts'
import { requireToken } from './token-scope.ts'

export interface DisplayRouteDependencies extends Pick<OutputRouteDependencies, 'reader' | 'validateKeys'> {
  readonly historyReader: HistoryReader
  readonly views: readonly View[]
  readonly loadStatus: UnavailableOutputs
  /** Guards the outputs that have `access: 'token'`. */
  readonly authenticateReader: AuthHook
}

/** Each output has its own scope, so its `access` applies to every route that is registered for it. */
export function registerDisplayRoutes(
  app: App,
  { historyReader, views, loadStatus, authenticateReader, ...services }: DisplayRouteDependencies,
): void {
  for (const view of views) {
    for (const output of view.outputs) {
      const dependencies = {
        ...services,
        view,
        output,
        requireLoaded: () => assertLoaded(loadStatus, output),
      }
      app.register(async (scope: App) => {
        if (output.access !== 'public') requireToken(scope, authenticateReader)
        registerKeyRoutes(scope, dependencies)
        if (output.history) registerHistoryRoutes(scope, dependencies, historyReader)
        for (const query of output.queries) registerQueryRoute(scope, dependencies, query)
      })
    }
  }
}

function assertLoaded({ loading, refilling }: UnavailableOutputs, { name }: Output): void {
  if (loading.includes(name)) {
    throw new ThorError('loading', `The first load of output "${name}" is not complete.`)
  }
  if (refilling.includes(name)) throw createRefillingError(name)
}
