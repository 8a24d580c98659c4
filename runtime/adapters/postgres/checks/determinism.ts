import type { BatchQuery } from '../../../../actors/view/sql-dialect.ts'
import type { SourceDiagnostic } from '../../../ports/source-diagnostic.ts'
import type { ColumnReference, ColumnSet, QueryAnalysis, SelectItem } from './query-analysis.ts'

const TIME_FUNCTION = /^(now|timeofday|(transaction|statement|clock)_timestamp)$/
const RANDOM_FUNCTION = /^(random|random_normal|gen_random_uuid|uuid_generate_v[14]|uuidv[47])$/

const CLOCK_HINT =
  'Select the timestamps, and compare them with `clock` in derive or liveWhen, which schedules a wake-up.'

/** `new Date()` in a query looks like the current time, but is evaluated once, when the config loads. */
export function* checkDateParameters({ parameters }: BatchQuery): Generator<SourceDiagnostic> {
  if (!parameters.some((parameter) => parameter instanceof Date)) return
  yield {
    severity: 'error',
    problem: `has a Date parameter, which is evaluated only once, when the config loads. ${CLOCK_HINT} Write a constant timestamp in SQL, as sql<Date>\`'2030-01-01Z'\`.`,
  }
}

/** Reports the calls whose result can change while no row does. */
export function* checkVolatileCalls({
  calledFunctions,
  usesTimeKeyword,
}: QueryAnalysis): Generator<SourceDiagnostic> {
  const timeProblem = `so its result can change without a change event. ${CLOCK_HINT}`
  if (usesTimeKeyword) yield { severity: 'error', problem: `reads the current date or time, ${timeProblem}` }
  for (const { name, argumentCount } of calledFunctions) {
    // With one argument, age() subtracts it from the current date.
    if (TIME_FUNCTION.test(name) || (name === 'age' && argumentCount === 1)) {
      yield { severity: 'error', problem: `calls ${name}(), ${timeProblem}` }
    } else if (RANDOM_FUNCTION.test(name)) {
      yield {
        severity: 'error',
        problem: `calls ${name}(), so every build has a different result. Store the value in a column.`,
      }
    }
  }
}

export function* checkUserDefinedCalls({ calledFunctions }: QueryAnalysis): Generator<SourceDiagnostic> {
  for (const { name, isUserDefined, isImmutable } of calledFunctions) {
    if (!isUserDefined || isImmutable) continue
    yield {
      severity: 'warning',
      problem: `calls ${name}(), whose reads cannot be checked. Watch the tables it reads, or declare it IMMUTABLE.`,
    }
  }
}

export function* checkLimit({ tree }: QueryAnalysis): Generator<SourceDiagnostic> {
  if (!tree.getChild('limitCount') && !tree.getChild('limitOffset')) return
  yield {
    severity: 'error',
    problem:
      'has a LIMIT or OFFSET, which applies to the whole batch and not to each key. Move it into a lateral join.',
  }
}

export function* checkAggregateOrder({ unorderedAggregates }: QueryAnalysis): Generator<SourceDiagnostic> {
  for (const name of unorderedAggregates) {
    yield {
      severity: 'warning',
      problem: `calls ${name}() on unordered rows, so two builds may differ. Add an ORDER BY to the call.`,
    }
  }
}

/** A list has a total order if its key and sort keys functionally determine everything that it selects. */
export function* checkTotalOrder(analysis: QueryAnalysis): Generator<SourceDiagnostic> {
  const { selectItems, tables, tree, keyItem, constantColumns } = analysis
  const isOrderingItem = (item: SelectItem) => item.isSortKey || item === keyItem
  const orderingColumns = selectItems.filter(isOrderingItem).map(({ sourceColumn }) => sourceColumn)
  const determinedColumns = getDependencyClosure(analysis, [...orderingColumns, ...constantColumns])
  const isDetermined = (item: SelectItem) =>
    isOrderingItem(item) ||
    item.referencedColumns.every(
      (column) => column.table?.isInSubqueryExpression || determinedColumns.has(column),
    )
  // The grouping keys, if any, identify a result row.
  const groupingItems = selectItems.filter(({ isGroupingKey }) => isGroupingKey)
  if ((groupingItems.length > 0 ? groupingItems : selectItems).every(isDetermined)) return

  const sortItems = selectItems.filter(({ isSortKey }) => isSortKey)
  // Only for such a query does the analysis know every functional dependency.
  const isSimpleQuery =
    analysis.isFullyResolved &&
    sortItems.every(({ sourceColumn }) => sourceColumn) &&
    tables.every(({ isInView }) => !isInView) &&
    !tree.getChildren('rtable').some((entry) => entry.getChild('subquery'))
  const isCertain = sortItems.length === 0 || isSimpleQuery
  const undeterminedItem = selectItems.find((item) => !isDetermined(item)) as SelectItem
  yield {
    severity: isCertain ? 'error' : 'warning',
    problem: `is a list that ${isCertain ? 'has' : 'may have'} no total order, so two builds may differ. End its orderBy with ${suggestTieBreaker(undeterminedItem, determinedColumns)}.`,
  }
}

/** Returns the columns that complete a unique key of the table that `item` reads, or else the item's name. */
function suggestTieBreaker(item: SelectItem, determinedColumns: ColumnSet): string {
  const table = item.referencedColumns.find((column) => !determinedColumns.has(column))?.table
  const uniqueIndex = table?.relation.indexes.find(
    ({ isUnique, columns }) => isUnique && !columns.includes(null),
  )
  const missingColumns = uniqueIndex?.columns.filter(
    (name) => !determinedColumns.has(table?.columns.get(name as string)),
  )
  return missingColumns?.map((name) => `${table?.relation.name}.${name}`).join(', ') || item.name
}

/** Returns the columns that `columns` functionally determine, through equijoins and unique indexes. */
function getDependencyClosure(
  analysis: QueryAnalysis,
  columns: readonly (ColumnReference | undefined)[],
): ColumnSet {
  const closure = analysis.getEquivalentColumns(columns)
  const determinedTables = analysis.tables.filter((table) =>
    table.relation.indexes.some(
      (index) => index.isUnique && index.columns.every((name) => closure.has(table.columns.get(name ?? ''))),
    ),
  )
  const newColumns = determinedTables
    .flatMap((table) => [...table.columns.values()])
    .filter((column) => !closure.has(column))
  return newColumns.length > 0 ? getDependencyClosure(analysis, [...closure, ...newColumns]) : closure
}

/** The columns of a wildcard or of `to_jsonb(item)` are fixed with the definition. No other whole-row read can be. */
export function* checkWholeRowReads({ wholeRowRelations }: QueryAnalysis): Generator<SourceDiagnostic> {
  for (const { name } of wholeRowRelations) {
    yield {
      severity: 'error',
      problem: `uses a whole row of ${name} as a value, so a column added to ${name} would be published without a deploy. Name the columns, or pass the row to to_jsonb() in the section's own query.`,
    }
  }
}
