import { type CompiledQuery, type Expression, type Kysely, sql } from 'kysely'
import { createDefinitionError } from './definition-error.ts'
import type { BatchQuery, SqlDialect } from './sql-dialect.ts'

/** A placeholder for a batch of keys or values. Use it after `in`, against a column of any type. */
export type Batch = Expression<never>

type CompilableQuery<Row> = { compile(db: Kysely<unknown>): CompiledQuery<Row> } & (
  | { readonly expressionType?: Row | undefined }
  | { readonly isRawBuilder: true }
)

/** Builds a query without executing it. The query must select the key as a column named `key`. */
export type QueryBuilder<DB, Row> = (db: Kysely<DB>, batch: Batch) => CompilableQuery<Row>

const BATCH_PLACEHOLDER = '$thor_batch$'

export function compileQuery<DB>(
  { compiler }: SqlDialect,
  subject: string,
  buildQuery: QueryBuilder<DB, unknown>,
): BatchQuery {
  const query = buildQuery(compiler as Kysely<DB>, sql.raw<never>(BATCH_PLACEHOLDER))
  if (typeof query?.compile !== 'function') {
    throw createDefinitionError(subject, 'the function must return its query without calling execute().')
  }
  const { sql: text, parameters } = query.compile(compiler)
  const fragments = text.split(/\bin\s+(?:\$thor_batch\$|\(\s*\$thor_batch\$\s*\))/i)
  if (fragments.length === 1 || fragments.some((fragment) => fragment.includes(BATCH_PLACEHOLDER))) {
    throw createDefinitionError(
      subject,
      `the query must use the batch after "in", as in .where(column, 'in', batch).`,
    )
  }
  return { fragments, parameters }
}
