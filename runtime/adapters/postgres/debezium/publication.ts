import type { CapturedTable } from '../../../../actors/cdc/captured-tables.ts'
import type { SqlExecutor } from '../../../ports/source-database.ts'

export const DEFAULT_PUBLICATION_NAME = 'dbz_publication'

export interface ConnectorPublication {
  readonly name: string
  /** By object, a value that changes when the publication's options are set or a table is added again. */
  readonly versions: Readonly<Record<string, string>>
  readonly omissions: readonly string[]
}

interface PublicationRow {
  readonly name: string
  readonly version: string
  readonly omittedOperations: readonly string[]
  readonly tables: readonly PublishedTable[]
}

/** What a publication has of one captured table. */
interface PublishedTable {
  /** Its index in the captured tables. */
  readonly index: number
  readonly name: string
  readonly isPartitioned: boolean
  readonly entryOid: string | null
  /** Its row of `pg_publication_tables`, or an ancestor's. The fields exist from PostgreSQL 15. */
  readonly listing: { readonly attnames?: readonly string[]; readonly rowfilter?: string | null } | null
}

const PUBLICATIONS_SQL = `
  with captured as (
    select ordinality - 1 as index, c.oid, format('%I.%I', nspname, relname) as name, relkind
    from unnest($1::text[], $2::text[]) with ordinality as t (nspname, relname)
      join pg_namespace n using (nspname) join pg_class c using (relname)
    where relnamespace = n.oid
  ), listed as materialized (
    select pubname, format('%I.%I', schemaname, tablename) as name, to_jsonb(t) as listing from pg_publication_tables t
  )
  select pubname as name, p.oid || '.' || p.xmin as version,
    array_remove(array[case when not pubinsert then 'insert' end, case when not pubupdate then 'update' end,
      case when not pubdelete then 'delete' end], null) as "omittedOperations",
    (select coalesce(json_agg(json_build_object('index', index, 'name', name, 'isPartitioned', relkind = 'p',
        'entryOid', (select oid from pg_publication_rel where prpubid = p.oid and prrelid = captured.oid),
        'listing', (select listing from listed where listed.pubname = p.pubname and listed.name in (
          select captured.name union all
          select format('%I.%I', nspname, relname) from pg_partition_ancestors(captured.oid)
            join pg_class on pg_class.oid = relid join pg_namespace on pg_namespace.oid = relnamespace) limit 1)
      ) order by index), '[]') from captured) as tables
  from pg_publication p order by pubname <> '${DEFAULT_PUBLICATION_NAME}', pubname`

/** Returns every publication of the database, Debezium's default first, with what it omits of `tables`. */
export async function readPublications(
  sql: SqlExecutor,
  tables: readonly CapturedTable[],
): Promise<ConnectorPublication[]> {
  const rows = await sql(PUBLICATIONS_SQL, [
    tables.map(({ schema }) => schema),
    tables.map(({ table }) => table),
  ])
  return (rows as unknown as PublicationRow[]).map((row) => {
    const subject = `publication "${row.name}"`
    const entries = row.tables.map(({ name, entryOid }) => [`table ${name} in ${subject}`, String(entryOid)])
    return {
      name: row.name,
      versions: { [subject]: row.version, ...Object.fromEntries(entries) },
      omissions: [...findOmissions(row, tables)].map((omission) => `The ${subject} omits ${omission}.`),
    }
  })
}

function* findOmissions(publication: PublicationRow, tables: readonly CapturedTable[]): Generator<string> {
  for (const operation of publication.omittedOperations) yield `the operation ${operation}`
  // A partitioned table stores no rows. Each of its partitions is checked.
  for (const { index, name, listing } of publication.tables.filter(({ isPartitioned }) => !isPartitioned)) {
    if (!listing) yield `the table ${name}`
    if (listing?.rowfilter) yield `the rows of ${name} that fail its filter ${listing.rowfilter}`
    for (const column of tables[index]?.columns ?? [])
      if (listing?.attnames?.includes(column.name) === false) yield `the column ${name}.${column.name}`
  }
}
