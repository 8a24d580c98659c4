import pg from 'pg'
import { ThorError } from '../../../../actors/core/error.ts'
import { quoteName } from '../../../../actors/dialects/postgres.ts'
import {
  describeMismatch,
  type SourceIdentity,
  type SourceServer,
  type SourceVerifier,
} from '../../../ports/identity.ts'

const SYSTEM_IDENTIFIER = 'system identifier'

/** Rejects unless a new connection, of any kind, leads to the source's primary. */
export type VerifyConnection = (client: pg.ClientBase) => Promise<unknown>

interface Dependencies {
  readonly url: string
  readonly variable: string
  /** The watched tables, as the routes name them. */
  readonly tables: readonly string[]
  readonly pool: {
    withClient<T>(operation: (client: pg.ClientBase) => Promise<T>): Promise<T>
    retireConnections(): pg.ClientBase[]
  }
}

/** The identity is the system identifier, the database, and the schema in which `search_path` finds each table. */
export class PostgresVerifier implements SourceVerifier {
  readonly variable: string
  hasUsedOldPrimary = false
  readonly #dependencies: Dependencies
  readonly #serverSql: string
  #requiredIdentity: SourceIdentity | undefined
  #lastInstance: string | undefined

  constructor(dependencies: Dependencies) {
    this.variable = dependencies.variable
    this.#dependencies = dependencies
    this.#serverSql = createServerSql(dependencies.tables)
  }

  get address(): string {
    const { host, port } = new pg.Client(this.#dependencies.url)
    return `${host}:${port}`
  }

  /** Commands that store nothing require no identity, so they may use a standby. */
  readonly verifyConnection: VerifyConnection = async (client) => {
    if (!this.#requiredIdentity) return
    const { instance } = await this.#readVerifiedServer(client)
    if (this.#lastInstance && instance !== this.#lastInstance) this.#leavePreviousServer()
    this.#lastInstance = instance
  }

  requireIdentity(identity: SourceIdentity): void {
    const previous = this.#requiredIdentity
    this.#requiredIdentity = identity
    if (!previous || describeMismatch(identity, previous)) this.reconnect()
  }

  readServer(): Promise<SourceServer> {
    return this.#dependencies.pool.withClient((client) => this.#readVerifiedServer(client))
  }

  reconnect(): void {
    this.#dependencies.pool.retireConnections()
  }

  parseCoverage(coverage: string): SourceIdentity | undefined {
    const systemIdentifier = /"the server":"(-?\d+)"/.exec(coverage)?.[1]
    return systemIdentifier ? { [SYSTEM_IDENTIFIER]: systemIdentifier } : undefined
  }

  /** A restart closes every connection. So one that still answers leads to a primary that was replaced. */
  #leavePreviousServer(): void {
    for (const client of this.#dependencies.pool.retireConnections()) {
      client.query('select').then(
        () => {
          this.hasUsedOldPrimary = true
        },
        () => {},
      )
    }
  }

  async #readVerifiedServer(client: pg.ClientBase): Promise<SourceServer> {
    const { rows } = await client.query(this.#serverSql)
    const { isStandby, ...server }: SourceServer & { isStandby: boolean } = JSON.parse(rows[0].server)
    const mismatch = describeMismatch(server.identity, this.#requiredIdentity ?? {})
    if (!mismatch && !isStandby) return server
    // An open connection can become wrong too, because the server reloads its default `search_path`.
    this.reconnect()
    throw new ThorError(
      'unsafe-source',
      mismatch
        ? `The database at ${this.variable} is not this cluster's source: ${mismatch}. Correct the URL or the search_path. To move to this database, stop every router, host and worker, and then start them again.`
        : `The server at ${this.variable} is a standby; expected the primary.`,
    )
  }
}

/** It has no parameters, because a replication connection accepts none. */
function createServerSql(tables: readonly string[]): string {
  const unqualifiedTables = tables.filter((table) => !table.includes('.'))
  const names = unqualifiedTables.map((table) => pg.escapeLiteral(quoteName(table)))
  return `select json_build_object(
    'isStandby', pg_is_in_recovery(),
    'instance', extract(epoch from pg_postmaster_start_time())::text,
    'identity', (select json_object_agg(part, value) from (
      select '${SYSTEM_IDENTIFIER}', system_identifier::text from pg_control_system()
      union all select 'database', current_database()::text
      union all select 'schema of the table ' || relname, relnamespace::regnamespace::text
        from unnest(array[${names}]::text[]) as name join pg_class on oid = to_regclass(name)
    ) as parts (part, value)))::text as server`
}
