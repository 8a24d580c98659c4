import type { Kysely } from 'kysely'
import type { Key, KeyType } from '../core/key.ts'

/** SQL text with its bound parameters. */
export interface Statement {
  readonly text: string
  readonly values: unknown[]
}

/** A query that is compiled once, so that it can be prepared, checked and fingerprinted. */
export interface BatchQuery {
  /** The SQL text, split at each `in <batch>`. */
  readonly fragments: readonly string[]
  readonly parameters: readonly unknown[]
}

/** The SQL syntax of one database product. It does no I/O. */
export interface SqlDialect {
  /** Selects the source connector at run time. */
  readonly name: string
  /** A Kysely instance with no driver, which can only compile queries. */
  readonly compiler: Kysely<unknown>
  quoteName(name: string): string
  /** `table` is `table` or `schema.table`, as in a Kysely query. */
  quoteTable(table: string): string
  /** Binds a batch of keys to a section's query. */
  bindKeys(query: BatchQuery, keyType: KeyType, keys: readonly Key[]): Statement
  /** Binds a batch of column values, of a type that the database infers, to a route's lookup. */
  bindValues(query: BatchQuery, values: readonly string[]): Statement
  /** Wraps the statements that configure a source, so that they are safe to run on a database in use. */
  wrapSetupScript(script: string): string
}
