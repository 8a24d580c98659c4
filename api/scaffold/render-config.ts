import { inspect } from 'node:util'
import pluralize from 'pluralize'
import { NameAllocator } from './name-allocator.ts'
import {
  getUnqualifiedName,
  isPlainIdentifier,
  type JoinColumnPair,
  type JoinStep,
  type SectionPlan,
  type TableSelection,
  type ViewPlan,
} from './plan-view.ts'

/** The maximum length of the array literal in one `.select()` call. */
const MAX_SELECT_LIST_LENGTH = 88

const renderString = (text: string) => inspect(text, { maxStringLength: null })
const renderArray = (texts: readonly string[]) => `[${texts.map(renderString).join(', ')}]`
/** Starts each of `lines` on a new line, indented by `indentWidth` spaces. */
const renderLines = (indentWidth: number, lines: readonly string[]) =>
  lines.map((line) => `\n${' '.repeat(indentWidth)}${line}`).join('')

function getJoinColumnPairs({
  column,
  previousColumn = '',
  extraColumnPairs = [],
}: JoinStep): JoinColumnPair[] {
  return [...extraColumnPairs, [column, previousColumn]]
}

/** Returns the source code of a `thor.config.ts`, and the names of its view, output and fields. */
export function renderConfig(
  { keyType, sections, selections }: ViewPlan,
  sourceName: string,
  typesFileName: string,
) {
  const nameAllocator = new NameAllocator()
  const fields = sections.map(({ shape, candidateNames }) =>
    nameAllocator.allocate(
      candidateNames.map((name) => (shape === 'many' ? pluralize(name) : pluralize.singular(name))),
      shape === 'root' ? 'item' : 'section',
    ),
  )
  const view = fields[0] as string
  const output = pluralize(view)
  const text = `import { defineConfig, postgres, view } from 'thor-display'
import type { DB } from './${typesFileName}'

const source = postgres<DB>(${renderString(sourceName)})

export const ${view}View = view('${view}', { version: 1, key: '${keyType}' })
${sections.map((section, index) => renderSection(fields[index] as string, section, selections)).join('\n')}
  .output('${output}', {
    // Readers need the bearer token. To serve these fields to anyone, change it to 'public'.
    access: 'token',
    fields: ${renderArray(fields)},
  })

export default defineConfig({ views: [${view}View] })
`
  return { text, view, output, fields }
}

function renderSection(
  name: string,
  { shape, joinPath, orderBy }: SectionPlan,
  selections: ViewPlan['selections'],
): string {
  const query = new QueryRenderer(joinPath, selections)
  const loadCalls = [
    ...query.renderFromCalls(joinPath.length),
    `.where(${renderString(query.qualifyColumn(0))}, 'in', keys)`,
    ...query.renderFilterCalls(shape),
    ...splitSelectList([query.keySelection, ...query.getSelections(shape)]).map(
      (group) => `.select(${renderArray(group)})`,
    ),
    ...orderBy.map((column) => `.orderBy(${query.renderSortKey(column)})`),
  ]
  const routes = joinPath.map(({ table, column, previousColumn, extraColumnPairs = [] }, stepIndex) => {
    // A `one` section selects nothing from an intermediate table, so only its join and filter columns are watched.
    const nextStep = shape === 'one' ? joinPath[stepIndex + 1] : undefined
    const watchedColumns = nextStep && [
      ...extraColumnPairs.map((pair) => pair[0]),
      ...getJoinColumnPairs(nextStep).map((pair) => pair[1]),
      ...query.getFilters(shape, stepIndex).map((filter) => filter.column),
    ]
    const onCall = `on(${renderString(table.name)}${watchedColumns ? `, ${renderArray([...new Set(watchedColumns)])}` : ''})`
    if (stepIndex === 0) return `${onCall}.key(${renderString(column)})`
    const lookupCalls = [
      ...query.renderFromCalls(stepIndex),
      `.where(${renderString(query.qualifyColumn(stepIndex - 1, previousColumn))}, 'in', changed)`,
      `.select(${renderString(query.keySelection)}),`,
    ]
    return `${onCall}.via(${renderString(column)}, (db, changed) =>\n        db${renderLines(10, lookupCalls)}\n      )`
  })
  const routeList =
    routes.length === 1
      ? routes[0]
      : `${renderLines(
          6,
          routes.map((route) => `${route},`),
        )}\n    `
  return `  .${shape}('${name}', source, {
    load: (db, keys) =>
      db${renderLines(8, loadCalls)},
    dirty: (on) => [${routeList}],
  })`
}

/** Renders the parts of a Kysely query over a join path, with a distinct alias for each table. */
class QueryRenderer {
  readonly #joinPath: readonly JoinStep[]
  readonly #aliases: readonly string[]
  readonly #selections: readonly TableSelection[]

  constructor(joinPath: readonly JoinStep[], selections: ViewPlan['selections']) {
    this.#selections = joinPath.map(({ table }) => selections.get(table) as TableSelection)
    this.#joinPath = joinPath
    this.#aliases = allocateAliases(joinPath)
  }

  get keySelection(): string {
    return `${this.qualifyColumn(0)} as key`
  }

  /** Prefixes `column` with its table's alias, unless the query has only one table. */
  qualifyColumn(stepIndex: number, column = this.#joinPath[stepIndex]?.column): string {
    return this.#joinPath.length === 1 ? (column as string) : `${this.#aliases[stepIndex]}.${column}`
  }

  /** Renders the `orderBy` argument for a column of the last table. */
  renderSortKey(column: string): string {
    const lastIndex = this.#joinPath.length - 1
    // An unqualified `key` would refer to the selected view key.
    const reference =
      column === 'key' ? `${this.#aliases[lastIndex]}.key` : this.qualifyColumn(lastIndex, column)
    // Kysely would parse the text after a space as the sort direction.
    return reference.includes(' ') ? `(eb) => eb.ref(${renderString(reference)})` : renderString(reference)
  }

  /** Renders the `selectFrom` and `innerJoin` calls for the first `stepCount` tables. */
  renderFromCalls(stepCount: number): string[] {
    return this.#joinPath.slice(0, stepCount).map((step, stepIndex) => {
      const { name } = step.table
      const alias = this.#aliases[stepIndex]
      const table = renderString(alias === name ? name : `${name} as ${alias}`)
      if (stepIndex === 0) return `.selectFrom(${table})`
      const operandPairs = getJoinColumnPairs(step).map(([column, previousColumn]) => [
        renderString(this.qualifyColumn(stepIndex, column)),
        renderString(this.qualifyColumn(stepIndex - 1, previousColumn)),
      ])
      if (operandPairs.length === 1) return `.innerJoin(${table}, ${operandPairs.flat().join(', ')})`
      const onRefCalls = operandPairs.map(([left, right]) => `.onRef(${left}, '=', ${right})`)
      return `.innerJoin(${table}, (join) => join${onRefCalls.join('')})`
    })
  }

  /** An ancestor's join starts at the root's row, which the root section already filters. */
  getFilters(shape: SectionPlan['shape'], stepIndex: number): TableSelection['filters'] {
    const isRootRow = shape === 'one' && stepIndex === 0 && this.#joinPath.length > 1
    return isRootRow ? [] : (this.#selections[stepIndex] as TableSelection).filters
  }

  /** Renders the `where` calls that exclude soft-deleted rows. */
  renderFilterCalls(shape: SectionPlan['shape']): string[] {
    return this.#joinPath.flatMap((_, stepIndex) =>
      this.getFilters(shape, stepIndex).map(
        ({ column, operator, value }) =>
          `.where(${renderString(this.qualifyColumn(stepIndex, column))}, '${operator}', ${inspect(value)})`,
      ),
    )
  }

  /** Returns the last table's columns, and for a list also the junction table's. It omits the view key. */
  getSelections(shape: SectionPlan['shape']): string[] {
    const joinPath = this.#joinPath
    const hasJunctionTable = shape === 'many' && joinPath.length > 1
    const selectionsByName = new Map<string, string>()
    for (const stepIndex of hasJunctionTable ? [1, 0] : [joinPath.length - 1]) {
      const { column } = joinPath[stepIndex] as JoinStep
      const redundantColumns = stepIndex === 0 ? [column, joinPath[1]?.previousColumn] : []
      for (const name of (this.#selections[stepIndex] as TableSelection).columns) {
        if (redundantColumns.includes(name)) continue
        const needsAlias = name === 'key' || selectionsByName.has(name)
        const outputName = needsAlias ? `${this.#aliases[stepIndex]}_${name}` : name
        const reference = this.qualifyColumn(stepIndex, name)
        selectionsByName.set(outputName, needsAlias ? `${reference} as ${outputName}` : reference)
      }
    }
    return [...selectionsByName.values()]
  }
}

/** Each table is its own alias if all are distinct and unqualified. A repeated one is named after its foreign key. */
function allocateAliases(joinPath: readonly JoinStep[]): string[] {
  const tableNames = joinPath.map(({ table }) => table.name)
  if (new Set(tableNames).size === tableNames.length && tableNames.every(isPlainIdentifier)) return tableNames
  const nameAllocator = new NameAllocator()
  return joinPath.map(({ table, previousColumn = '' }, stepIndex) => {
    const isFirstOccurrence = tableNames.indexOf(table.name) === stepIndex
    return nameAllocator.allocate([isFirstOccurrence ? getUnqualifiedName(table) : previousColumn], 'other')
  })
}

/** Splits `selections` into groups that each fit in one `.select()` call. */
function splitSelectList(selections: readonly string[]): string[][] {
  const groups: string[][] = []
  for (const selection of selections) {
    const group = groups.at(-1)
    if (group && renderArray([...group, selection]).length <= MAX_SELECT_LIST_LENGTH) group.push(selection)
    else groups.push([selection])
  }
  return groups
}
