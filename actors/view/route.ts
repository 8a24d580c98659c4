import { compileQuery, type QueryBuilder } from './query.ts'
import type { DatabaseSource, Source } from './source.ts'
import type { BatchQuery } from './sql-dialect.ts'
import type { Envelope, MessageKey, Topic } from './topic.ts'

/** Maps a change to `table` to the keys whose section it invalidates. */
export interface Route {
  readonly table: string
  /** Contains the key, or the argument of `lookup`. Both its old and its new value are routed. */
  readonly column: string
  /** An update is routed only if it changes `column` or one of these. Undefined: every update is routed. */
  readonly columns: readonly string[] | undefined
  /** Only on a fan-out route: selects the keys whose documents depend on the changed values. */
  readonly lookup?: BatchQuery
}

/** Maps a message of an external topic to the keys whose section it invalidates. */
export interface TopicRoute<Message = unknown> {
  readonly topic: Topic<Message>
  /** Returns null or undefined if the message does not affect the section. */
  keys(message: Message, envelope: Envelope): MessageKey | readonly MessageKey[] | null | undefined
}

export interface OnTopic {
  topic<Message>(topic: Topic<Message>): { key(keys: TopicRoute<Message>['keys']): TopicRoute }
}

type Column<DB, Table extends keyof DB> = keyof DB[Table] & string

export type On<DB> = OnTable<DB> & OnTopic

type OnTable<DB> = <Table extends keyof DB & string>(
  table: Table,
  columns?: readonly Column<DB, Table>[],
) => {
  /** `column` of the changed row contains the key. */
  key(column: Column<DB, Table>): Route
  /** For a row that many keys share. `lookup` must not read `table`, since the row may have been deleted. */
  via(column: Column<DB, Table>, lookup: QueryBuilder<DB, { key: unknown }>): Route
}

export function createRouteBuilder<DB>(source: Source): On<DB> {
  const onTable: OnTable<DB> = (table, columns) => ({
    key: (column) => ({ table, column, columns }),
    via: (column, lookup) => ({
      table,
      column,
      columns,
      lookup: compileQuery((source as DatabaseSource).dialect, `Lookup from ${table}.${column}`, lookup),
    }),
  })
  const onTopic: OnTopic = { topic: (topic) => ({ key: (keys) => ({ topic, keys }) }) }
  return Object.assign(onTable, onTopic)
}
