import { quoteName } from '../../../../actors/dialects/postgres.ts'
import type { SourceDiagnostic } from '../../../ports/source-diagnostic.ts'
import { RELATION_KIND } from '../catalog/relation-kind.ts'
import type { ColumnReference, QueryAnalysis, TableReference } from './query-analysis.ts'

/**
 * Traverses the join graph from the batch predicate, as a nested-loop plan would, and reports each table
 * that has no index on its join columns. It uses the catalog and not EXPLAIN, because the plan for a small
 * table does not predict the plan for a large one.
 */
export function* checkIndexes(analysis: QueryAnalysis): Generator<SourceDiagnostic> {
  const constantColumns = analysis.getEquivalentColumns(analysis.constantColumns)
  const keyColumn = analysis.keyItem?.sourceColumn
  const unvisitedTables = new Set(analysis.tables)
  // The columns whose values are known from the batch and the visited tables.
  let boundColumns = analysis.getEquivalentColumns(analysis.batchColumns)

  const getBoundColumns = ({ columns }: TableReference) =>
    [...columns.values()].filter((column) => boundColumns.has(column))
  // An index is usable if it has a bound column that only constant columns precede.
  const hasUsableIndex = ({ relation, columns }: TableReference) =>
    relation.indexes.some((index) => {
      const indexColumns = index.columns.map((name) => columns.get(name ?? ''))
      return boundColumns.has(
        indexColumns.find((column) => boundColumns.has(column) || !constantColumns.has(column)),
      )
    })

  for (;;) {
    const reachableTables = [...unvisitedTables].filter((table) => getBoundColumns(table).length > 0)
    const table = reachableTables.find(hasUsableIndex) ?? reachableTables[0]
    if (!table) return
    if (!hasUsableIndex(table) && table.relation.kind !== RELATION_KIND.foreignTable) {
      // With the key as the last index column, a fan-out reads each page in key order.
      const indexColumns = new Set(getBoundColumns(table))
      if (keyColumn?.table === table) indexColumns.add(keyColumn)
      yield createMissingIndexDiagnostic(table, [...indexColumns])
    }
    unvisitedTables.delete(table)
    boundColumns = analysis.getEquivalentColumns([...boundColumns, ...table.columns.values()])
  }
}

function createMissingIndexDiagnostic(
  { relation }: TableReference,
  columns: readonly ColumnReference[],
): SourceDiagnostic {
  // PostgreSQL cannot build an index on a partitioned table concurrently.
  const option = relation.kind === RELATION_KIND.partitionedTable ? '' : 'CONCURRENTLY '
  return {
    severity: 'warning',
    problem: `has no usable index on ${relation.name}, so each batch scans the whole table.`,
    sql: `CREATE INDEX ${option}ON ${relation.quotedName} (${columns.map(({ name }) => quoteName(name)).join(', ')});`,
    isSqlAdvisory: true,
  }
}
