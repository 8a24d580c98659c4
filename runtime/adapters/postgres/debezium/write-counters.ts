import type { CapturedTable } from '../../../../actors/cdc/captured-tables.ts'
import type { WriteCounter } from '../../../ports/change-producer.ts'
import type { SqlExecutor } from '../../../ports/source-database.ts'

/** Unlike `n_tup_upd` and the like, `n_mod_since_analyze` omits transactions that rolled back. */
const COUNTERS_SQL = `
  select relkind = 'p' as "isPartitioned", coalesce(pg_stat_get_mod_since_analyze(c.oid), 0)::float8 as count
  from unnest($1::text[], $2::text[]) with ordinality as t (schema, name)
    left join pg_namespace n on nspname = schema left join pg_class c on relnamespace = n.oid and relname = name
  order by ordinality`

/** Returns a counter for each of `tables` that stores rows. */
export async function readWriteCounters(
  sql: SqlExecutor,
  tables: readonly CapturedTable[],
): Promise<WriteCounter[]> {
  const rows = await sql(COUNTERS_SQL, [tables.map(({ schema }) => schema), tables.map(({ table }) => table)])
  const partitioned = tables.filter((_, index) => rows[index]?.isPartitioned)
  return tables.flatMap(({ schema, table, watchedTable, topics }, index) => {
    if (rows[index]?.isPartitioned) return []
    // With `publish_via_partition_root`, a partition's changes go to the topic of an ancestor.
    const parents = partitioned.filter((parent) => parent.watchedTable === watchedTable)
    return {
      table: `${schema}.${table}`,
      topics: [...new Set([...topics, ...parents.flatMap((parent) => parent.topics)])],
      count: Number(rows[index]?.count),
    }
  })
}
