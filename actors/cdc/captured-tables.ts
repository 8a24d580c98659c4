import { quoteValue, toKey } from '../core/key.ts'
import type { RowImage, TableChange } from '../routing/dirty-set.ts'
import type { RowChange, RowValues, TableName, WatchedColumn } from '../view/change-topics.ts'

/** A watched table, or one of its partitions, whose changes arrive through topics. */
export interface CapturedTable extends TableName {
  /** As the routes name it. */
  readonly watchedTable: string
  readonly topics: readonly string[]
  readonly columns: readonly CapturedColumn[]
}

export interface CapturedColumn extends WatchedColumn {
  /** Whether the database logs its old value. If not, Debezium substitutes null, 0 or "". */
  readonly hasOldValue: boolean
  /** If so, Kafka Connect sends a null as the default value. */
  readonly isNullableWithDefault: boolean
}

/** By SQL type, whether a text is a value of it. Any other value of a route's column would match no key. */
const VALIDATORS: readonly [type: RegExp, isValid: (text: string) => boolean][] = [
  [/^(smallint|integer|bigint)$/, (text) => toKey('integer', text) !== undefined],
  [/^numeric\(\d+,0\)$/, (text) => /^([+-]?\d+|nan)$/i.test(text)],
  [/^numeric\b/, (text) => /^([+-]?(\d+(\.\d+)?(e[+-]?\d+)?|infinity)|nan)$/i.test(text)],
  [/^uuid$/, (text) => toKey('uuid', text) !== undefined],
  [/^boolean$/, (text) => /^(t|f|true|false|1|0)$/i.test(text)],
  [/^(text|character)\b/, (text) => toKey('text', text) !== undefined],
]

/** Returns one entry for each watched table that `change` belongs to. */
export function findCapturedTables(
  tables: readonly CapturedTable[],
  topic: string,
  change: RowChange,
): CapturedTable[] {
  const matches = tables.filter(
    ({ schema, table, topics }) =>
      (change.schema ?? schema) === schema &&
      (change.table === undefined ? topics.includes(topic) : change.table === table),
  )
  // A change that names no partition matches all of them. They have the same columns, so one is enough.
  return [...new Map(matches.map((table) => [table.watchedTable, table])).values()]
}

/** Converts a decoded change for the routes, keeping only reliable values. An unwatched table yields nothing. */
export function toTableChanges(
  tables: readonly CapturedTable[],
  topic: string,
  change: RowChange,
): TableChange[] {
  return findCapturedTables(tables, topic, change).map(({ watchedTable, columns }) => {
    const loggedColumns = columns.filter(({ hasOldValue }) => hasOldValue)
    const before = change.before ? toRowImage(change.before, loggedColumns) : undefined
    const after = change.after ? toRowImage(change.after, columns) : undefined
    // Equal values may hide a change between null and the default.
    for (const { name, isNullableWithDefault } of columns) {
      if (isNullableWithDefault && after && after[name] === before?.[name]) after[name] = undefined
    }
    return { table: watchedTable, before, after, echo: change.echo }
  })
}

function toRowImage(values: RowValues, columns: readonly CapturedColumn[]): Record<string, RowImage[string]> {
  return Object.fromEntries(
    columns.map((column) => {
      const text = Object.hasOwn(values, column.name) ? toText(column.name, values[column.name]) : undefined
      if (column.isRouted && typeof text === 'string') assertValidValue(column, text)
      return [column.name, text]
    }),
  )
}

function assertValidValue({ name, type }: WatchedColumn, text: string): void {
  const [, isValid] = VALIDATORS.find(([pattern]) => pattern.test(type)) ?? []
  if (!isValid || isValid(text)) return
  throw new Error(
    `Column "${name}" is ${quoteValue(text)}; expected a value of type ${type}. Check the "converters" and "transforms" of the connector, or the source's decode().`,
  )
}

function toText(column: string, value: unknown): RowImage[string] {
  if (value === null || value === undefined) return value
  if (typeof value === 'object') return JSON.stringify(value)
  if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
    throw new Error(`Column "${column}" has been rounded to ${value}. Decode it as a string or a bigint.`)
  }
  return String(value)
}
