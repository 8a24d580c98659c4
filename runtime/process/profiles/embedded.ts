import type { View } from '../../../actors/view/view.ts'
import { createHttpPeers } from '../../adapters/http/peers.ts'
import { MemoryBroker } from '../../adapters/memory/broker.ts'
import { MemoryCache } from '../../adapters/memory/cache.ts'
import { MemoryJobQueues } from '../../adapters/memory/job-queues.ts'
import { MemoryStore } from '../../adapters/memory/store.ts'
import { PostgresDatabase } from '../../adapters/postgres/database.ts'
import { createPgliteConnector } from '../../adapters/postgres/pglite/connector.ts'
import { EmbeddedPostgres } from '../../adapters/postgres/pglite/embedded-postgres.ts'
import type { Environment } from '../../base/environment.ts'
import type { SourceConnector } from '../../ports/source-connector.ts'
import type { SourceDatabase, SqlExecutor } from '../../ports/source-database.ts'
import type { Ports } from '../ports.ts'
import { createSourcePorts } from './source-connectors.ts'

interface EmbeddedProfile {
  readonly ports: Ports
  /** The one database that all sources share. */
  readonly database: SourceDatabase
  readonly sql: SqlExecutor
  /** Runs any number of statements, separated by semicolons. */
  script(text: string): Promise<void>
  close(): Promise<void>
}

/** In-memory adapters for every port but the sources. */
export function createMemoryPorts(env: Environment): Omit<Ports, 'getDatabase' | 'getConnector'> {
  return {
    env,
    store: new MemoryStore(),
    cache: new MemoryCache(env),
    broker: new MemoryBroker(env),
    jobs: new MemoryJobQueues(env),
    peers: createHttpPeers(undefined),
  }
}

/** Runs everything in this process, with PGlite as the database. */
export async function openEmbedded(env: Environment, views: readonly View[]): Promise<EmbeddedProfile> {
  const postgres = await EmbeddedPostgres.start()
  const database = new PostgresDatabase(postgres)
  const connectors = new Map<string, SourceConnector>()
  const sourcePorts = createSourcePorts((source) =>
    connectors.getOrInsertComputed(source.name, () =>
      createPgliteConnector({ env, source, views, postgres, database }),
    ),
  )
  return {
    ports: { ...createMemoryPorts(env), ...sourcePorts },
    database,
    sql: database.sql,
    script: (text) => postgres.runScript(text),
    close: () => postgres.close(),
  }
}
