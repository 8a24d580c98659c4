import type { ColumnSchema, ForeignKeySchema, TableSchema } from '../../runtime/ports/source-schema.ts'
import { isCredentialColumn, isCredentialTable, isLogTable, isTransactionTable } from './naming-rules.ts'

/** A list is read and written whole on each change of one row, and a document holds at most 16 MiB. */
const MAX_AVERAGE_LIST_LENGTH = 100
const MAX_LIST_LENGTH = 1000

/** Decides what a generated view omits although it could select it, and adds a note for each omission. */
export class OmissionPolicy {
  readonly #root: TableSchema
  readonly #includedNames: readonly string[]
  readonly #notes: Set<string>

  /** `includedNames` are the tables and `table.column` names that are never omitted. */
  constructor(root: TableSchema, includedNames: readonly string[], notes: Set<string>) {
    this.#root = root
    this.#includedNames = includedNames
    this.#notes = notes
  }

  omitsColumn(table: TableSchema, column: ColumnSchema): boolean {
    const name = `${table.name}.${column.name}`
    if (!isCredentialColumn(table.name, column)) return false
    return this.#omit(name, `${name} is omitted, since its name suggests a credential.`)
  }

  omitsDeletedRows(table: TableSchema, column: ColumnSchema): boolean {
    const name = `${table.name}.${column.name}`
    return this.#omit(name, `Rows of ${table.name} that ${column.name} marks as deleted are omitted.`)
  }

  omitsTable(table: TableSchema): boolean {
    if (table === this.#root || !isCredentialTable(table.name)) return false
    return this.#omit(table.name, `${table.name} is omitted, since its name suggests credentials.`)
  }

  /** Decides on a list of the rows of `table`, or of `linkedTable` if `table` is a junction table. */
  omitsList(table: TableSchema, foreignKey: ForeignKeySchema, linkedTable = table): boolean {
    const reason = this.#explainUnboundedList(table, foreignKey, linkedTable)
    return reason !== undefined && this.#omit(table.name, `${table.name} is omitted, since ${reason}.`)
  }

  #explainUnboundedList(
    table: TableSchema,
    { rowsPerKey: { average, maximum } }: ForeignKeySchema,
    linkedTable: TableSchema,
  ): string | undefined {
    const rootName = this.#root.name
    if (maximum > MAX_LIST_LENGTH) return `it has about ${maximum} rows for one row of ${rootName}`
    if (average > MAX_AVERAGE_LIST_LENGTH) return `it has about ${average} rows per row of ${rootName}`
    // An order has few lines and payments, whereas a product's or a customer's keep accumulating.
    const isUnbounded = ({ name }: TableSchema) =>
      name !== rootName && (isLogTable(name) || (isTransactionTable(name) && !isTransactionTable(rootName)))
    const unboundedTable = [table, linkedTable].find(isUnbounded)
    return unboundedTable && `the name ${unboundedTable.name} suggests rows that accumulate without bound`
  }

  /** Returns false if `name` is included. */
  #omit(name: string, note: string): boolean {
    if (this.#includedNames.includes(name)) return false
    const argument = /^[\w.]+$/.test(name) ? name : `'${name}'`
    this.#notes.add(`${note} To override this, pass --include ${argument}.`)
    return true
  }
}
