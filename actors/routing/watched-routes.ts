import type { Source } from '../view/source.ts'
import type { BoundRoute, View } from '../view/view.ts'

export interface WatchedRoute {
  readonly view: View
  readonly route: BoundRoute
}

/** Returns every route of `views` that watches a table of `source`. */
export function getWatchedRoutes(views: readonly View[], source: Source): WatchedRoute[] {
  return views.flatMap((view) =>
    view.boundRoutes
      .filter(({ section }) => section.source.name === source.name)
      .map((route) => ({ view, route })),
  )
}

/** Returns the distinct tables that `watchedRoutes` watch, as the routes name them. */
export function getWatchedTables(watchedRoutes: readonly WatchedRoute[]): string[] {
  return [...new Set(watchedRoutes.map(({ route }) => route.table))]
}
