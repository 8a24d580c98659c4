import type { SqlExecutor } from '../../../ports/source-database.ts'
import type { SourceDiagnostic } from '../../../ports/source-diagnostic.ts'
import type { CatalogSnapshot } from '../catalog/catalog-snapshot.ts'
import { RELATION_KIND } from '../catalog/relation-kind.ts'
import { isUnsafeToPublish } from './replica-identity.ts'

const PUBLISH_GENERATED_OPTION = 'publish_generated_columns = stored'

/** Checks that an existing publication filters out no operation, row or column. */
export function* checkPublicationOptions(
  { publication, relations }: CatalogSnapshot,
  publicationName: string,
): Generator<SourceDiagnostic> {
  if (publication && !publication.publishesAllChanges) {
    yield {
      severity: 'error',
      problem: `The publication ${publicationName} omits some operations, or publishes partitions through their root.`,
      sql: `ALTER PUBLICATION ${publicationName} SET (publish = 'insert, update, delete, truncate', publish_via_partition_root = false);`,
    }
  }
  const hasStoredGeneratedColumn = relations.some(({ columns }) =>
    columns.some(({ isGenerated, isVirtual }) => isGenerated && !isVirtual),
  )
  if (publication?.omitsGeneratedColumns && hasStoredGeneratedColumn) {
    yield {
      severity: 'error',
      problem: `The publication ${publicationName} omits generated columns, so PostgreSQL rejects updates to a table whose replica identity has one.`,
      sql: `ALTER PUBLICATION ${publicationName} SET (${PUBLISH_GENERATED_OPTION});`,
    }
  }
  for (const { name } of relations.filter(({ hasPublicationFilter }) => hasPublicationFilter)) {
    yield {
      severity: 'error',
      problem: `The publication ${publicationName} omits rows or columns of ${name}.`,
      sql: `ALTER PUBLICATION ${publicationName} DROP TABLE ${name}; ALTER PUBLICATION ${publicationName} ADD TABLE ${name};`,
    }
  }
}

/**
 * Checks that the publication has every watched table. A missing table is only a warning if Thor adds it
 * on start, which needs both `publishesOnStart` and ownership of the tables.
 */
export async function checkPublishedTables(
  sql: SqlExecutor,
  catalog: CatalogSnapshot,
  publicationName: string,
  { publishesOnStart }: { publishesOnStart: boolean },
): Promise<SourceDiagnostic[]> {
  const publicationSql = getPublicationSql(catalog, publicationName)
  if (!publicationSql) return []
  const willPublish = publishesOnStart && (await hasPublishPrivileges(sql, catalog, publicationName))
  const state = catalog.publication ? 'lacks some watched tables' : 'does not exist'
  const action = willPublish ? '`thor start` will run this.' : 'Run this as the owner of the tables.'
  return [
    {
      severity: willPublish ? 'warning' : 'error',
      problem: `The publication ${publicationName} ${state}. ${action}`,
      sql: publicationSql,
    },
  ]
}

/** Whether the role owns the unpublished tables, and owns the publication or may create it. */
async function hasPublishPrivileges(
  sql: SqlExecutor,
  { relations }: CatalogSnapshot,
  publicationName: string,
): Promise<boolean> {
  const [row] = await sql(
    `select not exists (select from pg_class where oid = any($1::oid[]) and not pg_has_role(relowner, 'usage'))
       and coalesce((select pg_has_role(pubowner, 'usage') from pg_publication where pubname = $2),
         has_database_privilege(current_database(), 'create')) as "canPublish"`,
    [relations.filter(({ isPublished }) => !isPublished).map(({ oid }) => oid), publicationName],
  )
  return row?.canPublish === true
}

/** Returns the SQL that makes the publication cover every watched table, or undefined if it already does. */
export function getPublicationSql(catalog: CatalogSnapshot, publicationName: string): string | undefined {
  const { publication, mustPublishGeneratedColumns } = catalog
  const unsafeTables = catalog.relations.filter(isUnsafeToPublish).map(({ table }) => table)
  const relations = catalog.relations.filter(({ table }) => !unsafeTables.includes(table))
  const unpublished = relations.filter(
    ({ kind, isPublished }) => kind === RELATION_KIND.table && !isPublished,
  )
  const rootsToAdd = relations.filter(
    (root) =>
      root.isRoot &&
      root.publicationEntryOid === null &&
      (!publication || unpublished.some(({ table }) => table === root.table)),
  )
  // Adding a root also adds its descendants. One that inherits from an already published root is added itself.
  const childrenToAdd = unpublished.filter(({ table }) => !rootsToAdd.some((root) => root.table === table))
  const tableList = [...new Set([...rootsToAdd, ...childrenToAdd].map(({ name }) => name))].join(', ')
  if (publication)
    return tableList ? `ALTER PUBLICATION ${publicationName} ADD TABLE ${tableList};` : undefined
  const options = mustPublishGeneratedColumns ? ` WITH (${PUBLISH_GENERATED_OPTION})` : ''
  return `CREATE PUBLICATION ${publicationName}${tableList && ` FOR TABLE ${tableList}`}${options};`
}
