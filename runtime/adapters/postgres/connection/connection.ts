import type { Statement } from '../../../../actors/view/sql-dialect.ts'

/** Rows in the server's text format. */
export interface TextResult {
  readonly fields: readonly { readonly name: string; readonly dataTypeID: number }[]
  readonly rows: readonly (readonly (string | null)[])[]
  /** From `performance.now()`. Commands run in sequence, so the difference from the previous one is the duration. */
  readonly endedAtMs: number
}

export const addEndTime = <Result extends object>(result: Result) =>
  Object.assign(result, { endedAtMs: performance.now() })

export interface Command extends Statement {
  /** Runs as a prepared statement. For statements that run repeatedly. */
  readonly isPrepared?: boolean
  /** Rejects a `text` with several statements. That is implied by `isPrepared`, and by any value. */
  readonly isSingleStatement?: boolean
}

/** Abstracts over a PostgreSQL server and PGlite. */
export interface Connection {
  /** Runs the commands in order on one connection. A failure rolls back any transaction they began. */
  run(commands: readonly Command[]): Promise<PromiseSettledResult<TextResult>[]>
}

/** Makes results independent of the server's and the role's defaults. */
export const SESSION_SETTINGS = [
  "timezone = 'UTC'",
  "datestyle = 'ISO'",
  "intervalstyle = 'iso_8601'",
  'extra_float_digits = 3',
  "bytea_output = 'hex'",
  // At a stricter level a single statement takes its snapshot before its locks, and sees a rewritten table as empty.
  "default_transaction_isolation = 'read committed'",
  // A policy then fails the query. Otherwise it would hide rows, and their documents would be removed.
  'row_security = off',
]
  .map((setting) => `set ${setting}`)
  .join('; ')
