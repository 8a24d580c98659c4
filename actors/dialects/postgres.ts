import { DummyDriver, Kysely, PostgresAdapter, PostgresIntrospector, PostgresQueryCompiler } from 'kysely'
import type { KeyType } from '../core/key.ts'
import { type DatabaseOptions, type DatabaseSource, defineDatabaseSource } from '../view/source.ts'
import type { BatchQuery, SqlDialect, Statement } from '../view/sql-dialect.ts'

export { jsonArrayFrom, jsonBuildObject, jsonObjectFrom } from 'kysely/helpers/postgres'

/** A PostgreSQL database whose tables are described by the Kysely interface `DB`. */
export type PostgresSource<DB = unknown> = DatabaseSource<DB>

export const KEY_SQL_TYPES: Record<KeyType, string> = { integer: 'bigint', text: 'text', uuid: 'uuid' }

export const quoteName = (name: string) => `"${name.replaceAll('"', '""')}"`

export const quoteTable = (table: string) => table.split('.').map(quoteName).join('.')

/** Appends `batch` as the last parameter. `toPredicate` gives the SQL that replaces each `in <batch>`. */
export function bindBatch(
  query: BatchQuery,
  batch: unknown,
  toPredicate: (placeholder: string) => string,
): Statement {
  const values = [...query.parameters, batch]
  return { text: query.fragments.join(toPredicate(`$${values.length}`)), values }
}

export const postgresDialect: SqlDialect = {
  name: 'postgres',
  compiler: new Kysely({
    dialect: {
      createAdapter: () => new PostgresAdapter(),
      createDriver: () => new DummyDriver(),
      createIntrospector: (db) => new PostgresIntrospector(db),
      createQueryCompiler: () => new PostgresQueryCompiler(),
    },
  }),
  quoteName,
  quoteTable,
  bindKeys: (query, keyType, keys) =>
    bindBatch(query, keys, (placeholder) => `= any(${placeholder}::${KEY_SQL_TYPES[keyType]}[])`),
  // A single value is compared with `=`, so that an index on (value, key) returns each page in key order.
  bindValues: (query, values) =>
    values.length === 1
      ? bindBatch(query, values[0], (placeholder) => `= ${placeholder}`)
      : bindBatch(query, values, (placeholder) => `= any(${placeholder})`),
  // One transaction, because a table that is published before it has a replica identity rejects updates.
  wrapSetupScript: (script) => `BEGIN;\nSET LOCAL lock_timeout = '5s';\n${script}\nCOMMIT;`,
}

export function postgres<DB>(name: string, options: DatabaseOptions = {}): PostgresSource<DB> {
  return defineDatabaseSource(name, postgresDialect, options)
}
