import { assertValidChangeTopics, type ChangeTopics } from './change-topics.ts'
import type { InboxSource } from './inbox.ts'
import type { SqlDialect } from './sql-dialect.ts'

declare const schema: unique symbol

/** A SQL database whose tables are described by the Kysely interface `DB`. */
export interface DatabaseSource<DB = unknown> {
  readonly kind: 'database'
  readonly name: string
  readonly dialect: SqlDialect
  /** If undefined, Thor streams changes directly from the database. */
  readonly changes?: ChangeTopics
  readonly [schema]?: DB
}

/** Any other system that can load a batch of keys, such as an HTTP API. */
export interface ServiceSource {
  readonly kind: 'service'
  readonly name: string
  readonly timeoutMs: number
  /** The maximum number of concurrent calls per process. */
  readonly concurrency: number
}

export type Source = DatabaseSource | ServiceSource | InboxSource

export interface DatabaseOptions {
  readonly changes?: ChangeTopics
}

export function defineDatabaseSource<DB>(
  name: string,
  dialect: SqlDialect,
  { changes }: DatabaseOptions,
): DatabaseSource<DB> {
  if (changes) assertValidChangeTopics(name, changes)
  return { kind: 'database', name, dialect, changes }
}

export const getChangeTopics = (source: Source) => (source.kind === 'database' ? source.changes : undefined)

export function service(
  name: string,
  { timeoutMs = 1000, concurrency = 4 }: { timeoutMs?: number; concurrency?: number } = {},
): ServiceSource {
  return { kind: 'service', name, timeoutMs, concurrency }
}
