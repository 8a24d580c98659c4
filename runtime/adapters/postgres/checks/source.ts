import { getWatchedRoutes, getWatchedTables } from '../../../../actors/routing/watched-routes.ts'
import { getChangeTopics, type Source } from '../../../../actors/view/source.ts'
import type { View } from '../../../../actors/view/view.ts'
import type { SourceDiagnostic } from '../../../ports/source-diagnostic.ts'
import { readCatalog } from '../catalog/catalog-snapshot.ts'
import type { PostgresDatabase } from '../database.ts'
import { checkParsePrivileges, checkTablePrivileges } from './privileges.ts'
import { checkPublishedTables } from './publication.ts'
import { checkQueries } from './queries.ts'
import { checkRoutes } from './routes.ts'
import { checkServer, checkWalRetention } from './server.ts'
import { checkTopicCapture } from './topic-capture.ts'

export interface CheckSourceOptions {
  readonly database: PostgresDatabase
  readonly source: Source
  readonly views: readonly View[]
  /** The name of the publication and of the slot. */
  readonly replicationName: string
  /** True for a temporary slot, which retains no WAL and whose reader does not alter the publication. */
  readonly isTemporarySlot?: boolean
}

/** Reports everything that would make documents wrong, stale or slow to build. It modifies nothing. */
export async function checkSource({
  database,
  source,
  views,
  replicationName,
  isTemporarySlot = false,
}: CheckSourceOptions): Promise<SourceDiagnostic[]> {
  const { sql } = database
  const watchedRoutes = getWatchedRoutes(views, source)
  const tables = getWatchedTables(watchedRoutes)
  const parseDiagnostics = await checkParsePrivileges(sql, tables)
  const catalog = await readCatalog(sql, replicationName, tables)
  const changeTopics = isTemporarySlot ? undefined : getChangeTopics(source)
  // A standby cannot create the temporary view that parses a query.
  const canParseQueries = parseDiagnostics.length === 0 && !catalog.isStandby
  const diagnostics = [
    ...parseDiagnostics,
    ...(changeTopics
      ? checkTopicCapture(catalog, changeTopics, watchedRoutes)
      : [...checkServer(catalog, replicationName), ...checkRoutes(catalog, watchedRoutes)]),
    ...(await checkTablePrivileges(sql, catalog)),
    // Fixes run in this order. Publishing follows the routes' fixes, because a published table that has no
    // replica identity rejects updates.
    ...(changeTopics
      ? []
      : await checkPublishedTables(sql, catalog, replicationName, { publishesOnStart: !isTemporarySlot })),
    ...(canParseQueries ? await checkQueries(database, catalog, views, source) : []),
    ...(changeTopics || isTemporarySlot ? [] : await checkWalRetention(sql, replicationName)),
  ]
  // Several routes and queries can report the same problem.
  return [...new Map(diagnostics.map((diagnostic) => [diagnostic.problem, diagnostic])).values()]
}
