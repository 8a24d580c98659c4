import { ThorError } from '../../actors/core/error.ts'
import type { KeyType } from '../../actors/core/key.ts'
import type { TableSchema } from '../../runtime/ports/source-schema.ts'
import { getSoftDeleteFilter, isSoftDeleteColumn, type SoftDeleteFilter } from './naming-rules.ts'
import { OmissionPolicy } from './omissions.ts'

/** The maximum number of foreign keys between the root table and an ancestor that gets a section. */
const MAX_ANCESTOR_DEPTH = 2

/** A column of a joined table, and the column of the previous table that it equals. */
export type JoinColumnPair = readonly [column: string, previousColumn: string]

/** One table in a section's join path. */
export interface JoinStep {
  readonly table: TableSchema
  /** In the first step, the column that holds the view key. In any other, the join column. */
  readonly column: string
  /** The column of the previous step that references `column`. */
  readonly previousColumn?: string
  /** The remaining columns of a composite foreign key. */
  readonly extraColumnPairs?: readonly JoinColumnPair[]
}

export interface SectionPlan {
  /** From the shortest to the most explicit. The section gets the first one that is unused. */
  readonly candidateNames: readonly string[]
  readonly shape: 'root' | 'one' | 'many'
  readonly joinPath: readonly JoinStep[]
  /** Columns of the last table in `joinPath`. */
  readonly orderBy: readonly string[]
}

/** What the sections read from one table. */
export interface TableSelection {
  readonly columns: readonly string[]
  readonly filters: readonly SoftDeleteFilter[]
}

/** The view that `thor init` generates. */
export interface ViewPlan {
  readonly keyType: KeyType
  /** The root comes first. */
  readonly sections: readonly SectionPlan[]
  /** Has every table of every join path. */
  readonly selections: ReadonlyMap<TableSchema, TableSelection>
  /** Messages for the user, mostly on what was omitted and why. */
  readonly notes: readonly string[]
}

/** The arguments of `thor init`. */
export interface ViewPlanOptions {
  readonly table: string
  readonly key?: string
  readonly skip?: readonly string[]
  readonly include?: readonly string[]
}

/** Whether `name` can be used in a Kysely string, which parses a dot or ` as ` as syntax. */
export const isPlainIdentifier = (name: string) => !/\.| as /.test(name)

export const getUnqualifiedName = ({ name }: TableSchema) => name.split('.').at(-1) as string

const stripIdSuffix = (column: string) => column.replace(/(_id|_no|_code|Id|ID|No|Code)$/, '')

const isUniqueOn = ({ uniqueKeys }: TableSchema, columns: readonly string[]) =>
  uniqueKeys.some((uniqueKey) => uniqueKey.every((column) => columns.includes(column)))

/** Plans a view of `options.table` from its foreign keys: parents become `one` sections, and children lists. */
export function planView(tables: readonly TableSchema[], options: ViewPlanOptions): ViewPlan {
  const root = getTable(tables, options.table)
  if (root.missingGrantSql) {
    throw new ThorError(
      'bad-request',
      `The role has no access to the schema of ${root.name}. Run: ${root.missingGrantSql}`,
    )
  }
  const { keyColumn, keyType } = chooseKeyColumn(root, options.key)
  const skippedTables = (options.skip ?? []).map((name) => getTable(tables, name))
  const includedNames = (options.include ?? []).map((name) => resolveTableOrColumn(tables, name))
  const notes = new Set<string>()
  const policy = new OmissionPolicy(root, includedNames, notes)
  if (!isUniqueOn(root, [keyColumn])) {
    notes.add(
      `${root.name}.${keyColumn} has no unique index. A key with more than one row will fail to build.`,
    )
  }

  /** Returns whether `table` may be joined, and adds a note if not, unless it was skipped. */
  function checkIncluded(table: TableSchema): boolean {
    if (skippedTables.includes(table) || policy.omitsTable(table)) return false
    if (!table.missingGrantSql) return true
    notes.add(
      `${table.name} is omitted, since the role has no access to its schema: ${table.missingGrantSql}`,
    )
    return false
  }

  function getParentSteps(child: TableSchema): JoinStep[] {
    return child.foreignKeys.flatMap(({ columns, referencedTable, referencedColumns }) => {
      const table = getTable(tables, referencedTable)
      const pairs = columns.map(
        (column, index): JoinColumnPair => [referencedColumns[index] as string, column],
      )
      // A composite key fans out by its last column, which is usually the most selective.
      const [column, previousColumn] = pairs.pop() as JoinColumnPair
      return checkIncluded(table) ? { table, column, previousColumn, extraColumnPairs: pairs } : []
    })
  }

  /** An ancestor is named after its table only if each join on the way is the only one to that table. */
  function* planAncestorSections(
    joinPath: readonly JoinStep[],
    isPathUnambiguous = true,
  ): Generator<SectionPlan> {
    if (joinPath.length > MAX_ANCESTOR_DEPTH) return
    const { table } = joinPath.at(-1) as JoinStep
    const parents = getParentSteps(table)
    for (const parent of parents) {
      if (joinPath.length > 1 && joinPath.some((step) => step.table === parent.table)) continue
      const parentPath = [...joinPath, parent]
      const isUnambiguous =
        isPathUnambiguous &&
        parent.table !== table &&
        !parents.some((other) => other !== parent && other.table === parent.table)
      const pathName = parentPath
        .slice(1)
        .map(({ previousColumn }) => stripIdSuffix(previousColumn as string))
        .join('_')
      const candidateNames = isUnambiguous ? [getUnqualifiedName(parent.table), pathName] : [pathName]
      yield { candidateNames, shape: 'one', joinPath: parentPath, orderBy: [] }
      yield* planAncestorSections(parentPath, isUnambiguous)
    }
  }

  /** Yields a section for each foreign key from `table` to the root's key column. */
  function* planChildSections(table: TableSchema): Generator<SectionPlan> {
    for (const foreignKey of table.foreignKeys) {
      const { columns, referencedTable, referencedColumns } = foreignKey
      if (referencedTable !== root.name || !checkIncluded(table)) continue
      const column = columns[referencedColumns.indexOf(keyColumn)]
      if (column === undefined) {
        notes.add(
          `${table.name} is omitted, since it references ${referencedColumns.join(', ')} and not ${keyColumn}.`,
        )
        continue
      }
      const firstStep = { table, column }
      const tableName = getUnqualifiedName(table)
      const candidateNames = [table === root ? 'child' : tableName, `${stripIdSuffix(column)}_${tableName}`]
      // Defined if `table` is the junction table of a many-to-many relationship.
      const targetStep = getParentSteps(table).find(
        ({ previousColumn, extraColumnPairs }) =>
          previousColumn !== column &&
          !extraColumnPairs?.length &&
          isUniqueOn(table, [column, previousColumn as string]),
      )
      const orderBy = findTotalOrder(table, column)
      if (isUniqueOn(table, columns)) {
        yield { candidateNames, shape: 'one', joinPath: [firstStep], orderBy: [] }
        continue
      }
      if (policy.omitsList(table, foreignKey, targetStep?.table)) continue
      if (targetStep) {
        const targetNames = targetStep.table === root ? [] : [getUnqualifiedName(targetStep.table)]
        yield {
          candidateNames: [...targetNames, ...candidateNames],
          shape: 'many',
          joinPath: [firstStep, targetStep],
          orderBy: [targetStep.column],
        }
      } else if (orderBy) {
        yield { candidateNames, shape: 'many', joinPath: [firstStep], orderBy }
      } else {
        notes.add(`${table.name} is omitted, since it has no primary key to order a list by.`)
      }
    }
  }

  const rootPath = [{ table: root, column: keyColumn }]
  const sections: SectionPlan[] = [
    { candidateNames: [getUnqualifiedName(root)], shape: 'root', joinPath: rootPath, orderBy: [] },
    // Names are allocated in this order, so a nearer ancestor gets the shorter name.
    ...[...planAncestorSections(rootPath)].sort((a, b) => a.joinPath.length - b.joinPath.length),
    ...tables.flatMap((table) => [...planChildSections(table)]),
  ]
  const selections = new Map(
    sections
      .flatMap(({ joinPath }) => joinPath)
      .map(({ table }) => [table, planSelection(table, policy, notes)]),
  )
  return { keyType, sections, selections, notes: [...notes] }
}

function planSelection(table: TableSchema, policy: OmissionPolicy, notes: Set<string>): TableSelection {
  const columns: string[] = []
  const filters: SoftDeleteFilter[] = []
  for (const column of table.columns) {
    const { name } = column
    const filter = getSoftDeleteFilter(column)
    if (!isPlainIdentifier(name)) {
      notes.add(`The column "${name}" of ${table.name} is omitted. Select it with the sql tag.`)
    } else if (filter && policy.omitsDeletedRows(table, column)) {
      filters.push(filter)
    } else if (!policy.omitsColumn(table, column)) {
      columns.push(name)
      if (filter || !isSoftDeleteColumn(column)) continue
      notes.add(
        `${table.name}.${name} may mark deleted rows, but its type (${column.sqlType}) does not tell by which value. Add a filter on it.`,
      )
    }
  }
  return { columns, filters }
}

/** Returns `name`, a table or a `table.column`, with the table named as a query names it. */
function resolveTableOrColumn(tables: readonly TableSchema[], name: string): string {
  for (const table of tables) {
    for (const suffix of ['', ...table.columns.map((column) => `.${column.name}`)]) {
      if (name === table.name + suffix || name === table.qualifiedName + suffix) return table.name + suffix
    }
  }
  throw new ThorError(
    'bad-request',
    `--include has "${name}"; expected a table, or a column as table.column.`,
  )
}

/** Returns the rest of a unique key, without `keyColumn`. It must be NOT NULL, because rows tie on null. */
function findTotalOrder({ uniqueKeys, columns }: TableSchema, keyColumn: string): string[] | undefined {
  return uniqueKeys
    .map((uniqueKey) => uniqueKey.filter((column) => column !== keyColumn))
    .find((sortColumns) => !columns.some(({ name, isNullable }) => isNullable && sortColumns.includes(name)))
}

function getTable(tables: readonly TableSchema[], name: string): TableSchema {
  const table = tables.find((candidate) => candidate.name === name || candidate.qualifiedName === name)
  if (table) return table
  const tableNames = tables.map((candidate) => candidate.name).join(', ')
  throw new ThorError('bad-request', `Table "${name}" not found. The tables are: ${tableNames || 'none'}.`)
}

/** Returns the column `requestedName`, or by default the first single-column unique key. */
function chooseKeyColumn(
  root: TableSchema,
  requestedName: string | undefined,
): { keyColumn: string; keyType: KeyType } {
  const columnName = requestedName ?? root.uniqueKeys.find(({ length }) => length === 1)?.[0]
  const column = root.columns.find(({ name }) => name === columnName)
  if (!column) {
    const missing = requestedName ? `column "${requestedName}"` : 'single-column primary key'
    throw new ThorError('bad-request', `${root.name} has no ${missing}. Pass --key with a unique column.`)
  }
  if (column.keyType) return { keyColumn: column.name, keyType: column.keyType }
  throw new ThorError(
    'bad-request',
    `${root.name}.${column.name} is ${column.sqlType}. Pass --key with a unique integer, text or UUID column.`,
  )
}
