import { getWatchedRoutes, getWatchedTables } from '../../../../actors/routing/watched-routes.ts'
import type { ConnectorOptions, SourceConnector } from '../../../ports/source-connector.ts'
import { readCatalog } from '../catalog/catalog-snapshot.ts'
import { checkQueries } from '../checks/queries.ts'
import type { PostgresDatabase } from '../database.ts'
import type { EmbeddedPostgres } from './embedded-postgres.ts'
import { TriggerChangeSource } from './trigger-change-source.ts'

interface PgliteConnectorOptions extends Pick<ConnectorOptions, 'env' | 'source' | 'views'> {
  readonly postgres: EmbeddedPostgres
  readonly database: PostgresDatabase
}

export function createPgliteConnector(options: PgliteConnectorOptions): SourceConnector {
  const { env, source, views, postgres, database } = options
  const watchedRoutes = getWatchedRoutes(views, source)
  const routes = watchedRoutes.map(({ route }) => route)
  return {
    source,
    database,
    changeSource: new TriggerChangeSource({ env, postgres, source, routes }),
    // Triggers need no replication settings, so only the queries can be at fault.
    async checkConfiguration() {
      const catalog = await readCatalog(database.sql, '', getWatchedTables(watchedRoutes))
      return checkQueries(database, catalog, views, source)
    },
    introspectSchema: async () => (await import('../catalog/schema.ts')).readTables(database.sql),
    generateTypes: () =>
      Promise.reject(new Error(`Source "${source.name}" is embedded; generating types needs a server.`)),
    // All sources share `postgres`, which its creator closes.
    close: async () => {},
  }
}
