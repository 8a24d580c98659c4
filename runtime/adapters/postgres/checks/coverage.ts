import type { Route } from '../../../../actors/view/route.ts'
import type { QuerySection } from '../../../../actors/view/section.ts'
import type { View } from '../../../../actors/view/view.ts'
import type { SourceDiagnostic } from '../../../ports/source-diagnostic.ts'
import type { CatalogSnapshot } from '../catalog/catalog-snapshot.ts'
import { RELATION_KIND } from '../catalog/relation-kind.ts'
import type { ColumnReference, QueryAnalysis, TableReference } from './query-analysis.ts'

/** A section with the analyses of its queries. */
export interface AnalyzedSection {
  readonly view: View
  readonly section: QuerySection
  readonly load: QueryAnalysis
  /** Lacks a lookup that could not be analyzed. */
  readonly lookups: ReadonlyMap<Route, QueryAnalysis>
}

/** Every column that a section reads needs a route that maps a change of its row to the section's keys. */
export function* checkRouteCoverage(
  catalog: CatalogSnapshot,
  analyzedSection: AnalyzedSection,
): Generator<SourceDiagnostic> {
  for (const table of analyzedSection.load.tables) {
    const problem = findCoverageProblem(catalog, analyzedSection, table)
    if (problem) yield { severity: 'error', problem }
  }
}

function findCoverageProblem(
  catalog: CatalogSnapshot,
  analyzedSection: AnalyzedSection,
  table: TableReference,
): string | undefined {
  const { section, load } = analyzedSection
  const { name, kind } = table.relation
  if (kind !== RELATION_KIND.table && kind !== RELATION_KIND.partitionedTable) {
    return `reads ${name}, whose changes are not streamed. Give the section a \`refresh\` schedule.`
  }
  const routes = getCoveringRoutes(catalog, analyzedSection, table)
  if (routes.length === 0) {
    const reason = section.routes.some((route) => isWatching(catalog, route, table))
      ? "but no route on it maps these rows to the section's keys"
      : 'and no route watches it'
    return `reads ${name}, ${reason}. Add ${suggestRoute(load, table)}.`
  }
  const unwatchedColumns = getStreamedColumnNames(table).filter((columnName) =>
    routes.every(({ column, columns }) => columns && column !== columnName && !columns.includes(columnName)),
  )
  if (unwatchedColumns.length === 0) return undefined
  const columnList = unwatchedColumns.map((columnName) => `'${columnName}'`).join(', ')
  return `reads columns of ${name} that no route watches. Add ${columnList} to the list in on('${name}', [...]).`
}

/** Returns the routes that map a changed row of `table` to the keys whose load reads that row. */
function getCoveringRoutes(
  catalog: CatalogSnapshot,
  { view, section, load, lookups }: AnalyzedSection,
  table: TableReference,
): Route[] {
  const keyColumns = getKeyColumns(load)
  const isOnKeyColumn = (route: Route) => keyColumns.has(table.columns.get(route.column))
  // If no equality shows how the table relates to the key, any column that is read may hold it.
  const isKeyColumnUnknown =
    !findKeyColumn(load, table) &&
    (!findJoinColumn(load, table) || !load.isFullyResolved || keyColumns.size === 0)
  const isSelfJoin = load.tables.some((other) => other !== table && other.relation === table.relation)

  function isCovering(route: Route): boolean {
    if (!route.lookup) return isOnKeyColumn(route) || (isKeyColumnUnknown && table.columns.has(route.column))
    // In a self-join, a lookup from the key column covers the other reference to the table.
    if (isSelfJoin && isOnKeyColumn(route)) return false
    return !isLookupForAnotherJoin(
      lookups.get(route),
      getJoinedColumns(load, table.columns.get(route.column)),
    )
  }

  // A change to a liveness section rebuilds every section of its key, so its direct routes count too.
  const livenessRoutes = view.boundRoutes.filter(
    (route) =>
      route.section.bit & view.livenessSections &&
      route.section.source.name === section.source.name &&
      !route.lookup,
  )
  return [...section.routes.filter(isCovering), ...livenessRoutes.filter(isOnKeyColumn)].filter((route) =>
    isWatching(catalog, route, table),
  )
}

/** A lookup that reads the referencing table but not the referencing column is for another foreign key. */
function isLookupForAnotherJoin(
  lookup: QueryAnalysis | undefined,
  joinedColumns: readonly ColumnReference[],
): boolean {
  if (!lookup?.batchColumns.length) return false
  const readsJoinedColumn = joinedColumns.flatMap(({ table, name }) =>
    lookup.tables
      .filter(({ relation }) => relation.oid === table?.relation.oid)
      .map(({ columns }) => columns.has(name)),
  )
  return readsJoinedColumn.length > 0 && !readsJoinedColumn.includes(true)
}

function suggestRoute(load: QueryAnalysis, table: TableReference): string {
  const onCall = `on('${table.relation.name}')`
  const keyColumn = findKeyColumn(load, table)
  if (keyColumn) return `${onCall}.key('${keyColumn.name}')`
  const joinColumn = findJoinColumn(load, table)
  const [joined] = getJoinedColumns(load, joinColumn)
  const lookupHint = joined ? `, with a lookup by ${joined.table?.relation.name}.${joined.name}` : ''
  return `${onCall}.via('${joinColumn?.name ?? 'column'}', lookup)${lookupHint}`
}

/** Sweeps list a view's keys from the table and column of its root's first route, which must have them all. */
export function* checkRootRoute(
  catalog: CatalogSnapshot,
  { view, load }: AnalyzedSection,
): Generator<SourceDiagnostic> {
  const route = view.root.routes[0] as Route
  const keyColumn = load.keyItem?.sourceColumn
  const keyColumns = load.getEquivalentColumns([keyColumn])
  const watchedTables = load.tables.filter((table) => isWatching(catalog, route, table))
  if (!keyColumn?.table || keyColumn.table.isNullable) return
  if (!load.isFullyResolved || watchedTables.length === 0) return
  if (watchedTables.some((table) => !table.isNullable && keyColumns.has(table.columns.get(route.column))))
    return
  yield {
    severity: 'error',
    problem: `can return keys that are not in ${route.table}.${route.column}, which a full load would miss. Start its routes with on('${keyColumn.table.relation.name}').key('${keyColumn.name}').`,
  }
}

/**
 * A lookup runs after the change, so it must not join through the changed row. It may read other rows of
 * the same table: the children in a tree, or the siblings of a row that another route covers.
 */
export function* checkLookup(
  catalog: CatalogSnapshot,
  section: QuerySection,
  route: Route,
  lookup: QueryAnalysis,
): Generator<SourceDiagnostic> {
  const batchColumns = lookup.getEquivalentColumns(lookup.batchColumns)
  const changedTable = lookup.tables.find(
    (table) =>
      isWatching(catalog, route, table) &&
      !table.isNullable &&
      batchColumns.has(table.columns.get(route.column)),
  )
  if (!changedTable) return
  const isRouteColumnUnique = changedTable.relation.indexes.some(
    ({ isUnique, columns }) => isUnique && columns.length === 1 && columns[0] === route.column,
  )
  const hasOtherRoute = section.routes.some(
    ({ table, column }) => table === route.table && column !== route.column,
  )
  if (hasOtherRoute && !isRouteColumnUnique) return
  yield {
    severity: 'error',
    problem: `reads the changed row of ${route.table}, which no longer exists after a delete. Select from the table that references it, or route by the column of ${route.table} that joins to the key.`,
  }
}

/** Whether `route` receives the changes of `table`, which may be a partition of the route's table. */
function isWatching({ relations }: CatalogSnapshot, route: Route, table: TableReference): boolean {
  return relations.some((relation) => relation.table === route.table && relation.oid === table.relation.oid)
}

/** Returns the columns that equal the selected key or the batch. */
const getKeyColumns = (load: QueryAnalysis) =>
  load.getEquivalentColumns([load.keyItem?.sourceColumn, ...load.batchColumns])

function findKeyColumn(load: QueryAnalysis, table: TableReference): ColumnReference | undefined {
  const keyColumns = getKeyColumns(load)
  return table.columns.values().find((column) => keyColumns.has(column))
}

/** Returns the first column of `table` that occurs in an equijoin. */
const findJoinColumn = (load: QueryAnalysis, table: TableReference) =>
  load.equijoins.flat().find((column) => column.table === table)

/** Returns the other table columns that are joined to `column`, directly or transitively. */
const getJoinedColumns = (load: QueryAnalysis, column: ColumnReference | undefined) =>
  [...load.getEquivalentColumns([column])].filter(
    (other): other is ColumnReference => other !== column && other?.table !== undefined,
  )

/** Returns the columns that are read. A generated column is not streamed, so its base columns replace it. */
function getStreamedColumnNames({ relation, columns }: TableReference): string[] {
  const columnNumbers = relation.columns
    .filter(({ name }) => columns.has(name))
    .flatMap(({ number, baseColumnNumbers }) => (baseColumnNumbers.length > 0 ? baseColumnNumbers : number))
  return relation.columns.filter(({ number }) => columnNumbers.includes(number)).map(({ name }) => name)
}
