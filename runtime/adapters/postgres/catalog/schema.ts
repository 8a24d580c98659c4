import type { SqlExecutor } from '../../../ports/source-database.ts'
import type { ColumnSchema, TableSchema } from '../../../ports/source-schema.ts'
import { getKeyType } from './key-types.ts'

type TableRow = Omit<TableSchema, 'columns'> & { readonly columns: readonly Omit<ColumnSchema, 'keyType'>[] }

/** Returns the SQL for an array of the names of `columnNumbers`, in order. Both arguments are SQL expressions. */
const getColumnNamesSql = (columnNumbers: string, tableOid: string) => `array(
  select attname from unnest(${columnNumbers}) with ordinality as key_column (number, ordinal)
    join pg_attribute on attrelid = ${tableOid} and attnum = number order by ordinal)`

/**
 * `pg_stats` has only the columns that the role may select, so before the grants only the average is known.
 * The rows of a composite key are at most those of its most selective column.
 */
const ROWS_PER_KEY_SQL = `(
  select json_build_object(
    'average', coalesce(round(t.row_count * (1 - coalesce(max(null_frac), 0)) / nullif(parent.row_count, 0)), 0),
    'maximum', coalesce(round(t.row_count * min(coalesce(most_common_freqs[1], 0))), 0))
  from pg_stats
  where schemaname = t.nspname and tablename = t.relname and attname = any(${getColumnNamesSql('conkey', 'conrelid')}))`

const TABLES_SQL = `
  with tables as (
    select c.oid, relnamespace, nspname, relname,
      case nspname when 'public' then relname::text else nspname || '.' || relname end as name,
      (select sum(case when leaf.reltuples > 0 then leaf.reltuples::float8 else pg_stat_get_live_tuples(leaf.oid) end)
        from pg_class leaf
        where leaf.oid = any(c.oid || array(select relid::oid from pg_partition_tree(c.oid))) and leaf.relkind = 'r') as row_count
    from pg_class c join pg_namespace on pg_namespace.oid = relnamespace
    where relkind in ('r', 'p') and not relispartition and nspname !~ '^(pg_|information_schema$)'
  )
  select name, nspname || '.' || relname as "qualifiedName",
    case when not has_schema_privilege(relnamespace, 'usage')
      then format('GRANT USAGE ON SCHEMA %I TO %I;', nspname, current_user) end as "missingGrantSql",
    array(select json_build_object('name', attname, 'isNullable', not attnotnull,
        'category', case typcategory when 'B' then 'boolean' when 'N' then 'number' when 'D' then 'time' else 'other' end,
        'sqlType', case when typtype = 'd' then format_type(typbasetype, typtypmod) else format_type(atttypid, atttypmod) end)
      from pg_attribute join pg_type on pg_type.oid = atttypid
      where attrelid = t.oid and attnum > 0 and not attisdropped order by attnum) as columns,
    array(select to_json(${getColumnNamesSql('(indkey::int2[])[0:indnkeyatts - 1]', 't.oid')}) from pg_index
      where indrelid = t.oid and indisunique and indpred is null and indexprs is null
      order by not indisprimary, indexrelid) as "uniqueKeys",
    array(select json_build_object('referencedTable', parent.name, 'rowsPerKey', ${ROWS_PER_KEY_SQL},
        'columns', ${getColumnNamesSql('conkey', 'conrelid')}, 'referencedColumns', ${getColumnNamesSql('confkey', 'confrelid')})
      from pg_constraint join tables parent on parent.oid = confrelid
      where conrelid = t.oid and contype = 'f' order by conkey, conname) as "foreignKeys"
  from tables t order by name`

/** Describes every user table. Partitions are omitted. */
export async function readTables(sql: SqlExecutor): Promise<TableSchema[]> {
  const tables = (await sql(TABLES_SQL)) as unknown as TableRow[]
  return tables.map((table) => ({
    ...table,
    columns: table.columns.map((column) => ({ ...column, keyType: getKeyType(column.sqlType) })),
  }))
}
