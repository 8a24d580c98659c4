import type { KeyType } from '../../../actors/core/key.ts'
import { bindBatch, KEY_SQL_TYPES } from '../../../actors/dialects/postgres.ts'
import type { BatchQuery } from '../../../actors/view/sql-dialect.ts'
import type { SqlExecutor } from '../../ports/source-database.ts'
import { replaceParameters } from './replace-parameters.ts'

type ExecuteAndRollBack = (statements: readonly string[]) => ReturnType<SqlExecutor>

/** Syntax that selects whichever columns exist. A false match, as in a string, only causes a needless expansion. */
const WILDCARD = /\.\s*\*|(?<!\bexists\s*\(\s*select\s*)\*\s*(?:,|from\b|--|\/\*)|\b(?:table|natural)\s/i
/** A function that turns a row into JSON, unless it is given the subquery of one of Kysely's JSON helpers. */
const JSON_CALL = /\b(?:to_jsonb?|row_to_json|jsonb?_agg)"?\s*\((?!(?:obj|agg)\b)/i
const INTEGER_TYPE = /\b(?:bigint|integer|int[48]?)\b/i

// These match SQL as PostgreSQL prints it.
const JSON_CALL_ON_ROW = new RegExp(String.raw`(${JSON_CALL.source})((?:"[^"]+")+|[\w$]+)\.\*`, 'gi')
/** The column aliases of a subquery or a CTE. PostgreSQL adds them to make duplicates distinct, as in `t(id, id_1)`. */
const COLUMN_ALIASES = /(?<= ((?:"[^"]+")+|[\w$]+))\(((?:"[^"]*"|[^"()])*)\)/g
/** The column aliases of a function in `from`. After a column is dropped, they would name the wrong ones. */
const POSITIONAL_ALIASES = /(?<=(?:\)|ORDINALITY) (?:(?:"[^"]+")+|[\w$]+))\((?:"[^"]*"|[^"()])*\)/g
/** It would round the values of a column that becomes a `numeric`. */
const INTEGER_CAST = /(?<=\))(?<!'::text\))::(?:bigint|integer)\b(?!\[)/g
const JSON_HELPER_ALIASES = ['obj', 'agg']
const PARAMETER_MARKER = /'thor parameter (\d+)'::text/g
const BATCH_PREDICATE = /= ANY \(+'thor batch'::text(?:\)::[^)]+)+\)/

/**
 * Has PostgreSQL rewrite `query` with the present columns in place of each wildcard, at any depth, as it does
 * for a view. Returns undefined if `query` names all its columns. The parameters remain parameters.
 */
export async function expandQuery(
  executeAndRollBack: ExecuteAndRollBack,
  query: BatchQuery,
  keyType: KeyType,
): Promise<string[] | undefined> {
  const batchType = `${KEY_SQL_TYPES[keyType]}[]`
  const { text } = bindBatch(query, [], () => `= any('thor batch'::text::${batchType})`)
  if (!WILDCARD.test(text) && !JSON_CALL.test(text)) return undefined

  async function printAsView(selectSql: string): Promise<string> {
    const [row] = await executeAndRollBack([
      `create temporary view thor_expansion as ${selectSql}`,
      "select pg_get_viewdef('pg_temp.thor_expansion'::regclass) as definition",
    ])
    return String(row?.definition).replace(/;$/, '')
  }

  // A view takes no parameters, so a marker of the same type stands in for each.
  const types = await inferParameterTypes(executeAndRollBack, text)
  const printedSql = await printAsView(
    replaceParameters(text, (number) => `('thor parameter ${number}'::text::${types[number - 1]})`),
  )
  // In JSON, generated column aliases would rename properties. Such a row is read as it is: its query is expanded.
  const jsonRowAliases = [...printedSql.matchAll(JSON_CALL_ON_ROW)].map((match) => match[2])
  const renamedRows = findRenamedRows(printedSql, text).filter(
    (alias) => jsonRowAliases.includes(alias) || JSON_HELPER_ALIASES.includes(alias),
  )
  // A view leaves `to_json(t)` as it is, but expands `select t.*`. The filter keeps an outer join's null.
  const rowlessSql = printedSql.replace(JSON_CALL_ON_ROW, (call, prefix, alias) =>
    renamedRows.includes(alias)
      ? call
      : `${prefix}(select thor_row from (select ${alias}.*) as thor_row where ${alias}.* is distinct from null)`,
  )
  if (rowlessSql === printedSql && !WILDCARD.test(text)) return undefined
  let expandedSql = rowlessSql === printedSql ? printedSql : await printAsView(rowlessSql)
  // PostgreSQL also prints what it inferred from the present columns, which a migration would make wrong.
  expandedSql = await removeRedundantText(expandedSql, POSITIONAL_ALIASES, printAsView)
  if (!INTEGER_TYPE.test(query.fragments.join(' ')))
    expandedSql = await removeRedundantText(expandedSql, INTEGER_CAST, printAsView)
  return expandedSql
    .replace(COLUMN_ALIASES, (list, alias) => (renamedRows.includes(alias) ? '' : list))
    .replace(PARAMETER_MARKER, (_, number) => `$${number}::${types[number - 1]}`)
    .split(BATCH_PREDICATE)
}

/** Removes each match of `pattern` without which PostgreSQL prints the same query. */
async function removeRedundantText(
  selectSql: string,
  pattern: RegExp,
  printAsView: (selectSql: string) => Promise<string>,
): Promise<string> {
  let expectedSql: string | undefined
  let result = selectSql
  for (const { 0: match, index } of [...selectSql.matchAll(pattern)].reverse()) {
    expectedSql ??= await printAsView(selectSql)
    const candidate = result.slice(0, index) + result.slice(index + match.length)
    // An invalid candidate shows that the match is needed.
    if ((await printAsView(candidate).catch(() => undefined)) === expectedSql) result = candidate
  }
  return result
}

/** The table aliases in `printedSql` whose column aliases PostgreSQL generated, because `originalSql` has none such. */
function findRenamedRows(printedSql: string, originalSql: string): string[] {
  const isGenerated = (name: string, _: number, names: string[]) =>
    /_\d+$/.test(name) &&
    names.includes(name.replace(/_\d+$/, '')) &&
    !new RegExp(String.raw`\b${RegExp.escape(name)}"?\s*[,)]`, 'i').test(originalSql)
  return [...printedSql.matchAll(COLUMN_ALIASES)]
    .filter(([, , list = '']) => list.replaceAll('"', '').split(', ').some(isGenerated))
    .map(([, alias]) => alias as string)
}

async function inferParameterTypes(executeAndRollBack: ExecuteAndRollBack, text: string): Promise<string[]> {
  // A prepared statement survives the rollback, so its types are copied before it is deallocated.
  const rows = await executeAndRollBack([
    `prepare thor_expansion as ${text}`,
    `create temporary table thor_parameter as select number, format_type(type, -1) as type
     from pg_prepared_statements, unnest(parameter_types::oid[]) with ordinality as parameter (type, number)
     where name = 'thor_expansion'`,
    'deallocate thor_expansion',
    'select type from thor_parameter order by number',
  ])
  return rows.map(({ type }) => type as string)
}
