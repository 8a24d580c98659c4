import { bindBatch } from '../../../../actors/dialects/postgres.ts'
import type { BatchQuery } from '../../../../actors/view/sql-dialect.ts'
import type { PostgresDatabase } from '../database.ts'
import { replaceParameters } from '../replace-parameters.ts'
import { parseViewRule, type TreeNode } from './node-tree.ts'

/** A table or a view that a query references, directly or through a view. */
export interface RelationMetadata {
  readonly oid: number
  /** Schema-qualified and quoted, for use in SQL. */
  readonly quotedName: string
  /** As a route names it: `table`, or `schema.table` outside the search path. */
  readonly name: string
  /** See `RELATION_KIND`. */
  readonly kind: string
  /** Whether row-level security hides rows from Thor's role. */
  readonly hasRowSecurity: boolean
  readonly isReadable: boolean
  readonly columns: readonly ColumnMetadata[]
  readonly indexes: readonly IndexMetadata[]
  /** The `pg_node_tree` text of a view's query, or null for a table. */
  readonly viewRule: string | null
}

interface ColumnMetadata {
  /** The `attnum`, from 1. */
  readonly number: number
  readonly name: string
  /** For a generated column, the numbers of the columns that its expression reads. Otherwise empty. */
  readonly baseColumnNumbers: readonly number[]
}

interface IndexMetadata {
  readonly isUnique: boolean
  /** The key columns, in order. An expression is null. */
  readonly columns: readonly (string | null)[]
}

export interface FunctionMetadata {
  readonly oid: number
  readonly name: string
  readonly argumentCount: number
  readonly isImmutable: boolean
  /** Written by the database's users in SQL or a procedural language, so it may read any table. */
  readonly isUserDefined: boolean
}

/** The parse tree of a query, with the catalog's metadata for each object that the tree references by OID. */
export interface ParsedQuery {
  readonly tree: TreeNode
  readonly relations: readonly RelationMetadata[]
  readonly functions: readonly FunctionMetadata[]
  /** The OIDs of all operators named `=`. */
  readonly equalityOperators: readonly number[]
}

/** Describes the temporary view `thor_check`. It follows `:relid` references through nested views. */
const DESCRIBE_VIEW_SQL = String.raw`
  with recursive referenced (oid) as (
    select 'pg_temp.thor_check'::regclass::oid
    union
    select captures[1]::oid from referenced join pg_class using (oid) join pg_rewrite on ev_class = referenced.oid,
      regexp_matches(ev_action::text, ':relid (\d+)', 'g') as captures
    where relkind = 'v'
  ), rules as (select ev_class, ev_action::text as rule from pg_rewrite join referenced on ev_class = referenced.oid
    where ev_type = '1')
  select (select rule from rules where ev_class = 'pg_temp.thor_check'::regclass) as rule,
    array(select oid from pg_operator where oprname = '=') as "equalityOperators",
    (select coalesce(json_agg(json_build_object(
        'oid', p.oid::bigint, 'name', proname, 'argumentCount', pronargs, 'isImmutable', provolatile = 'i',
        'isUserDefined', pronamespace <> 'pg_catalog'::regnamespace and lanname not in ('c', 'internal'))), '[]')
      from pg_proc p join pg_language on pg_language.oid = prolang
      where p.oid in (
        select captures[1]::oid from rules, regexp_matches(rule, ':(?:funcid|aggfnoid) (\d+)', 'g') as captures)
    ) as functions,
    (select json_agg(json_build_object(
        'oid', c.oid::bigint, 'quotedName', format('%I.%I', nspname, relname), 'kind', relkind, 'viewRule', rule,
        'name', case when pg_table_is_visible(c.oid) then relname::text else nspname || '.' || relname end,
        'hasRowSecurity', row_security_active(c.oid), 'isReadable', has_any_column_privilege(c.oid, 'select'),
        'columns', array(select json_build_object('number', attnum, 'name', attname, 'baseColumnNumbers', array(
            select captures[1]::int from pg_attrdef, regexp_matches(adbin::text, ':varattno (\d+)', 'g') as captures
            where adrelid = c.oid and adnum = attnum))
          from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum),
        'indexes', array(select json_build_object('isUnique', indisunique, 'columns', array(
            select attname
            from unnest((indkey::int2[])[0:indnkeyatts - 1]) with ordinality as key_column (number, ordinal)
              left join pg_attribute on attrelid = c.oid and attnum = number order by ordinal))
          from pg_index where indrelid = c.oid and indisvalid)))
      from referenced join pg_class c using (oid) join pg_namespace on pg_namespace.oid = relnamespace
        left join rules on ev_class = c.oid
    ) as relations`

/** A view takes no parameters, so each becomes null, and the batch becomes an empty array of `batchSqlType`. */
export function createCheckViewSql(query: BatchQuery, batchSqlType: string | undefined): string {
  const { text } = bindBatch(query, [], () => `= any('{}'${batchSqlType ? `::${batchSqlType}[]` : ''})`)
  return `create temporary view thor_check as ${replaceParameters(text, () => 'null')}`
}

/** Has PostgreSQL parse `query` without executing it, by creating a temporary view and rolling back. */
export async function parseQuery(
  database: PostgresDatabase,
  query: BatchQuery,
  batchSqlType: string | undefined,
): Promise<ParsedQuery> {
  const [row] = await database.executeAndRollBack([
    createCheckViewSql(query, batchSqlType),
    DESCRIBE_VIEW_SQL,
  ])
  return { ...row, tree: parseViewRule(row?.rule as string) } as unknown as ParsedQuery
}
