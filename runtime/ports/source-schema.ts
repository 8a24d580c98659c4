import type { KeyType } from '../../actors/core/key.ts'

/** A table as its columns and constraints describe it. A partition is not listed as a table. */
export interface TableSchema {
  /** As a query names it: `table`, or `schema.table` outside the default schema. */
  readonly name: string
  /** Always `schema.table`. */
  readonly qualifiedName: string
  /** The statement that grants Thor access to the table's schema, or null if it has access. */
  readonly missingGrantSql: string | null
  readonly columns: readonly ColumnSchema[]
  /** The column names of each unique key. The primary key comes first. */
  readonly uniqueKeys: readonly (readonly string[])[]
  readonly foreignKeys: readonly ForeignKeySchema[]
}

export interface ColumnSchema {
  readonly name: string
  /** The database's own name for the type, for use in messages. */
  readonly sqlType: string
  /** The type of view key that the column can hold, if any. */
  readonly keyType: KeyType | undefined
  readonly category: 'boolean' | 'number' | 'time' | 'other'
  readonly isNullable: boolean
}

export interface ForeignKeySchema {
  readonly columns: readonly string[]
  readonly referencedTable: string
  /** In the order of `columns`. */
  readonly referencedColumns: readonly string[]
  /** The planner's estimate of the rows that reference one row. A figure is 0 if there are no statistics for it. */
  readonly rowsPerKey: { readonly average: number; readonly maximum: number }
}
