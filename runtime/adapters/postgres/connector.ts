import { getWatchedRoutes, getWatchedTables } from '../../../actors/routing/watched-routes.ts'
import type { ChangeSource } from '../../ports/change-source.ts'
import type { ConnectorOptions, SourceConnector } from '../../ports/source-connector.ts'
import { readTables } from './catalog/schema.ts'
import { checkSource } from './checks/source.ts'
import { PostgresPool } from './connection/pool.ts'
import { PostgresVerifier, type VerifyConnection } from './connection/server-verifier.ts'
import { PostgresDatabase } from './database.ts'
import { getReplicationName, Publication } from './replication/publication.ts'
import { SlotChangeSource } from './replication/slot-change-source.ts'
import { TemporarySlotChangeSource } from './replication/temporary-slot-change-source.ts'
import { PostgresTopicChangeSource } from './topic-change-source.ts'

export function createPostgresConnector(options: ConnectorOptions): SourceConnector {
  const { env, source, views, url, variable = 'THOR_SOURCE_URL', namespace, isReadOnly = false } = options
  const verifyConnection: VerifyConnection = (client) => verifier.verifyConnection(client)
  const pool = new PostgresPool(url, verifyConnection)
  const tables = getWatchedTables(getWatchedRoutes(views, source))
  const verifier = new PostgresVerifier({ url, variable, tables, pool })
  const database = new PostgresDatabase(pool)
  const name = getReplicationName(namespace, source)
  const checkConfiguration = () =>
    checkSource({ database, source, views, replicationName: name, isTemporarySlot: isReadOnly })

  function createChangeSource(): ChangeSource {
    const { sql } = database
    const publication = new Publication(sql, name, source, views)
    if (isReadOnly) return new TemporarySlotChangeSource({ env, url, sql, publication })
    const dependencies = {
      env,
      source,
      views,
      url,
      sql,
      database,
      publication,
      checkConfiguration,
      verifyConnection,
    }
    return source.changes
      ? new PostgresTopicChangeSource({ ...dependencies, format: source.changes })
      : new SlotChangeSource(dependencies)
  }

  return {
    source,
    database,
    changeSource: createChangeSource(),
    verifier,
    checkConfiguration,
    introspectSchema: () => readTables(database.sql),
    // Loaded on demand: only `thor init` and `thor types` need the library that it imports.
    generateTypes: async () => (await import('./catalog/generate-types.ts')).generateTypes(url),
    close: () => pool.close(),
  }
}
