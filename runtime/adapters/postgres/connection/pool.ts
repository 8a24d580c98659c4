import { hash } from 'node:crypto'
import pg from 'pg'
import { addEndTime, type Command, type Connection, SESSION_SETTINGS, type TextResult } from './connection.ts'
import type { VerifyConnection } from './server-verifier.ts'

const CONNECT_TIMEOUT_MS = 5000
const STATEMENT_TIMEOUT_MS = 30_000
/** Connections open on demand. The lanes of a view use at most 8, so with fewer than 8 views the Highway never waits for one. */
const MAX_CONNECTIONS = 64
/** Bounds how long a prepared statement keeps an old definition, if the source refuses to invalidate it. */
const MAX_LIFETIME_SECONDS = 600

const TEXT_TYPES = { getTypeParser: () => (text: string) => text } as pg.CustomTypesConfig

export const createClientConfig = (url: string): pg.ClientConfig => ({
  connectionString: url,
  application_name: 'thor',
  connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
  keepAlive: true,
})

/** Sends each batch of commands in one round trip. */
export class PostgresPool implements Connection {
  readonly #pool: pg.Pool
  readonly #statementNames = new Map<string, string>()
  /** The connections opened since the last `retireConnections`. */
  readonly #currentClients = new Set<pg.ClientBase>()

  constructor(url: string, verifyConnection?: VerifyConnection) {
    this.#pool = new pg.Pool({
      ...createClientConfig(url),
      max: MAX_CONNECTIONS,
      maxLifetimeSeconds: MAX_LIFETIME_SECONDS,
      pipeline: true,
      types: TEXT_TYPES,
      statement_timeout: STATEMENT_TIMEOUT_MS,
      query_timeout: STATEMENT_TIMEOUT_MS + CONNECT_TIMEOUT_MS,
      onConnect: async (client) => {
        // A connection error is reported by the commands that it fails.
        await client.on('error', () => {}).query(`${SESSION_SETTINGS}; set jit = off`)
        await verifyConnection?.(client)
        this.#currentClients.add(client)
      },
    })
    this.#pool.on('error', () => {}).on('remove', (client) => this.#currentClients.delete(client))
  }

  async run(commands: readonly Command[]): Promise<PromiseSettledResult<TextResult>[]> {
    const client = await this.#acquireClient()
    // Without corking, each command is a separate socket write that wakes the server.
    client.connection.stream.cork()
    const pendingResults = Promise.allSettled(
      commands.map(({ text, values, isPrepared, isSingleStatement }) =>
        client
          .query({
            text,
            values,
            rowMode: 'array',
            name: isPrepared ? this.#getStatementName(text) : undefined,
            ...(isSingleStatement && { queryMode: 'extended' }),
          })
          .then(addEndTime),
      ),
    )
    client.connection.stream.uncork()
    const results = await pendingResults
    // After a failure the connection may hold a transaction, or a plan for a table that has changed.
    client.release(results.some(({ status }) => status === 'rejected'))
    return results
  }

  async withClient<T>(operation: (client: pg.ClientBase) => Promise<T>): Promise<T> {
    const client = await this.#acquireClient()
    try {
      const result = await operation(client)
      client.release()
      return result
    } catch (error) {
      client.release(true)
      throw error
    }
  }

  /** Every later command runs on a new connection. Returns the retired ones, which stay open until then. */
  retireConnections(): pg.ClientBase[] {
    const clients = [...this.#currentClients]
    this.#currentClients.clear()
    return clients
  }

  close(): Promise<void> {
    return this.#pool.end()
  }

  async #acquireClient(): Promise<pg.PoolClient> {
    for (;;) {
      const client = await this.#pool.connect()
      if (this.#currentClients.has(client)) return client
      client.release(true)
    }
  }

  #getStatementName(text: string): string {
    return this.#statementNames.getOrInsertComputed(text, () => hash('sha1', text))
  }
}
