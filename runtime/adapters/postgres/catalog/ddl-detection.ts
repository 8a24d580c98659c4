import type { SqlExecutor } from '../../../ports/source-database.ts'
import type { CatalogSnapshot, Relation } from './catalog-snapshot.ts'

/** How a watched table is stored. Any DDL that changes its rows without streaming them changes this. Stored as JSON. */
interface TableLayout {
  /** By name. */
  readonly columns: Record<string, { readonly number: number; readonly version: string }>
  /** The table and its partitions, by oid. */
  readonly parts: Record<
    string,
    { readonly name: string; readonly file: number; readonly link: string | null }
  >
}

type Layout = Record<string, TableLayout | undefined>

/** By watched table, and then by column name. Stored as JSON. */
export type ColumnTypes = Readonly<Record<string, Readonly<Record<string, string>> | undefined>>

/** DDL that may have changed rows of a watched table, with no change event. */
export interface TableEvent {
  /** As the routes name it. */
  readonly table: string
  /** Absent if it affects whole rows. */
  readonly column?: string
  /** The end of a sentence. */
  readonly cause: string
  /** False for a migration that has no row changes to stream, such as a new column type. */
  readonly isLoss: boolean
  /** Whether a transaction that is still active may have written rows that are not captured. */
  readonly hasUncapturedWrites?: boolean
}

interface LayoutOptions {
  readonly storedLayout?: string
  readonly storedColumnTypes?: ColumnTypes
  /** False if the changes may omit a truncate, as Debezium's do by default. */
  readonly capturesTruncates: boolean
}

interface LayoutComparison {
  readonly layout: string
  readonly columnTypes: ColumnTypes
  readonly hasNewTables: boolean
  readonly events: readonly TableEvent[]
}

/** One watched table, then and now. */
interface TableHistory {
  readonly table: string
  readonly relations: readonly Relation[]
  readonly previous: TableLayout
  readonly current: TableLayout
  /** The columns that are new, or whose type is. */
  readonly migratedColumns: readonly string[]
}

/** Compares the watched tables with their stored layout. */
export async function detectTableEvents(
  sql: SqlExecutor,
  catalog: CatalogSnapshot,
  { storedLayout, storedColumnTypes, capturesTruncates }: LayoutOptions,
): Promise<LayoutComparison> {
  const previousLayouts: Layout = JSON.parse(storedLayout ?? '{}')
  // A table that is missing keeps its layout, so that its successor counts as a replacement.
  const layout: Layout = Object.fromEntries(catalog.tables.map((table) => [table, previousLayouts[table]]))
  const columnTypes: Record<string, ColumnTypes[string]> = {}
  const events: TableEvent[] = []
  for (const [table, relations] of Map.groupBy(catalog.relations, ({ table }) => table)) {
    const previous = previousLayouts[table]
    const previousTypes = storedColumnTypes?.[table]
    const root = relations.find(({ isRoot }) => isRoot) as Relation
    const isReplaced = previous !== undefined && !(root.oid in previous.parts)
    const current = toTableLayout(root, relations, isReplaced ? undefined : previous)
    layout[table] = current
    const currentTypes = root.columns.map(({ name, type, typeOid }) => [name, `${type}@${typeOid}`] as const)
    columnTypes[table] = { ...previousTypes, ...Object.fromEntries(currentTypes) }
    if (isReplaced) {
      events.push({
        table,
        cause: `the table ${root.name} was replaced.`,
        isLoss: true,
        hasUncapturedWrites: true,
      })
    } else if (previous) {
      const migratedColumns = currentTypes
        .filter(([name, type]) => !previous.columns[name] || (previousTypes?.[name] ?? type) !== type)
        .map(([name]) => name)
      const history = { table, relations, previous, current, migratedColumns }
      events.push(
        ...detectRemovedPartitions(history),
        ...detectAlteredColumns(history),
        ...(capturesTruncates ? [] : detectTruncates(history)),
        ...(await detectAttachedRows(sql, history)),
      )
    }
  }
  const hasNewTables = catalog.relations.some(({ table }) => !previousLayouts[table])
  return { layout: JSON.stringify(layout), columnTypes, hasNewTables, events }
}

export const toRemovedPartitionEvent = ({ table, name }: Pick<Relation, 'table' | 'name'>): TableEvent => ({
  table,
  cause: `the partition ${name} was detached or dropped.`,
  isLoss: true,
})

function toTableLayout(root: Relation, relations: readonly Relation[], previous?: TableLayout): TableLayout {
  return {
    columns: {
      // A dropped column stays in the layout, since another column may take its name.
      ...previous?.columns,
      ...Object.fromEntries(root.columns.map(({ name, number, version }) => [name, { number, version }])),
    },
    parts: Object.fromEntries(
      relations.map(({ oid, name, fileNode: file, attachmentVersion: link }) => [oid, { name, file, link }]),
    ),
  }
}

function detectRemovedPartitions({ table, previous, current }: TableHistory): TableEvent[] {
  return Object.entries(previous.parts)
    .filter(([oid, { link }]) => current.parts[oid]?.link !== link)
    .map(([, { name }]) => toRemovedPartitionEvent({ table, name }))
}

const getRewrittenRelations = ({ relations, previous }: TableHistory) =>
  relations.filter(({ oid, fileNode }) => (previous.parts[oid]?.file ?? fileNode) !== fileNode)

/**
 * `VACUUM FULL` and `CLUSTER` write new files too, but leave the columns as they are. A rewrite that no new
 * column or type explains is a bulk update through `USING`.
 */
function* detectAlteredColumns(history: TableHistory): Generator<TableEvent> {
  const { table, previous, current, migratedColumns } = history
  const isRewritten = getRewrittenRelations(history).length > 0
  for (const [column, { number, version }] of Object.entries(previous.columns)) {
    const subject = `the column ${table}.${column}`
    if (current.columns[column]?.number !== number)
      yield { table, column, cause: `${subject} was replaced.`, isLoss: !migratedColumns.includes(column) }
    else if (isRewritten && current.columns[column].version !== version)
      yield { table, column, cause: `${subject} was rewritten.`, isLoss: migratedColumns.length === 0 }
  }
}

/** Any new file may hide a truncate. Unlike a rewrite, a truncate also resets the table's row estimate. */
function detectTruncates(history: TableHistory): TableEvent[] {
  return getRewrittenRelations(history).map(({ table, name, hasRowEstimate }) => ({
    table,
    cause: `the table ${name} was truncated or rewritten.`,
    isLoss: !hasRowEstimate && history.migratedColumns.length === 0,
  }))
}

/** Every row of a table that was created as a partition is streamed. An attached table may already have rows. */
async function detectAttachedRows(
  sql: SqlExecutor,
  { table, relations, previous }: TableHistory,
): Promise<TableEvent[]> {
  const added = relations.filter(({ oid }) => !(oid in previous.parts))
  const attached = added.find(({ isCreatedAsPartition }) => !isCreatedAsPartition)
  if (!attached) return []
  const nonEmpty = await sql('select from unnest($1::oid[]) as oid where pg_relation_size(oid) > 0', [
    added.map(({ oid }) => oid),
  ])
  const cause = `the partition ${attached.name} was attached with rows in it.`
  return nonEmpty.length > 0 ? [{ table, cause, isLoss: true }] : []
}
