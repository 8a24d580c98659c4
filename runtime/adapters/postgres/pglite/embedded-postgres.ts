import { PGlite, types } from '@electric-sql/pglite'
import pLimit from 'p-limit'
import {
  addEndTime,
  type Command,
  type Connection,
  SESSION_SETTINGS,
  type TextResult,
} from '../connection/connection.ts'

/** An in-process PostgreSQL. It runs one transaction at a time, and stores nothing on disk. */
export class EmbeddedPostgres implements Connection {
  readonly #pglite: PGlite
  readonly #serialize = pLimit(1)

  private constructor(pglite: PGlite) {
    this.#pglite = pglite
  }

  static async start(): Promise<EmbeddedPostgres> {
    const pglite = await PGlite.create()
    await pglite.exec(SESSION_SETTINGS)
    // Return every value as text, so that `RowDecoder` decodes it as it does for a server.
    for (const type of Object.keys({ ...types.parsers, ...pglite.parsers }))
      pglite.parsers[type] = (text) => text
    return new EmbeddedPostgres(pglite)
  }

  run(commands: readonly Command[]): Promise<PromiseSettledResult<TextResult>[]> {
    return this.#serialize(async () => {
      const results: PromiseSettledResult<TextResult>[] = []
      try {
        for (const { text, values } of commands) {
          const value = await this.#pglite.query<string[]>(text, values, { rowMode: 'array' })
          results.push({ status: 'fulfilled', value: addEndTime(value) })
        }
      } catch (reason) {
        results.push({ status: 'rejected', reason })
        await this.#pglite.exec('rollback')
      }
      return results
    })
  }

  /** Runs any number of statements, separated by semicolons. */
  async runScript(text: string): Promise<void> {
    await this.#serialize(() => this.#pglite.exec(text))
  }

  async listen(channel: string, onNotification: (payload: string) => void): Promise<void> {
    await this.#serialize(() => this.#pglite.listen(channel, onNotification))
  }

  close(): Promise<void> {
    return this.#serialize(() => this.#pglite.close())
  }
}
