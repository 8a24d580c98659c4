import type { WatchedRoute } from '../../../../actors/routing/watched-routes.ts'
import type { ChangeTopics } from '../../../../actors/view/change-topics.ts'
import type { SourceDiagnostic } from '../../../ports/source-diagnostic.ts'
import type { CatalogSnapshot } from '../catalog/catalog-snapshot.ts'
import { checkRoutes } from './routes.ts'

/** Checks a source whose changes arrive through topics. Its slot and publication belong to whoever writes those. */
export function* checkTopicCapture(
  catalog: CatalogSnapshot,
  format: ChangeTopics,
  watchedRoutes: readonly WatchedRoute[],
): Generator<SourceDiagnostic> {
  if (catalog.isStandby)
    yield { severity: 'error', problem: "The server is a standby. Set the source's URL to the primary." }
  yield* checkRoutes(catalog, watchedRoutes)
  for (const { route } of watchedRoutes) {
    const root = catalog.relations.find(({ table, isRoot }) => isRoot && table === route.table)
    const type = root?.columns.find(({ name }) => name === route.column)?.type
    if (type && format.carries?.(type) === false) {
      yield {
        severity: 'error',
        problem: `${route.table}.${route.column} is ${type}, which its topic does not carry as text. Route by another column or, for a numeric, set decimal.handling.mode=string and decimalsAsStrings.`,
      }
    }
  }
}
