import type { SqlExecutor } from '../../runtime/ports/source-database.ts'

/** Thor's clock is the source's `now()`. Replacing that function also affects column defaults. */
export class SourceClock {
  readonly #sql: SqlExecutor

  private constructor(sql: SqlExecutor) {
    this.#sql = sql
  }

  /** Call it before any table is created, since a column default stays bound to the function that it was created with. */
  static async install(sql: SqlExecutor): Promise<SourceClock> {
    const clock = new SourceClock(sql)
    await sql('alter function pg_catalog.now() rename to real_now')
    await clock.#defineNow('transaction_timestamp()')
    return clock
  }

  /** Freezes the clock at `moment`. */
  set(moment: Date): Promise<void> {
    return this.#defineNow(`'${moment.toISOString()}'::timestamptz`)
  }

  async #defineNow(expression: string): Promise<void> {
    await this.#sql(
      `create or replace function pg_catalog.now() returns timestamptz language sql stable as $$ select ${expression} $$`,
    )
  }
}
