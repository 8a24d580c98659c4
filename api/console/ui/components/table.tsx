import type { ComponentChildren } from 'preact'

interface TableProps<Row> {
  /** Undefined while loading. */
  rows: readonly Row[] | undefined
  /** A stable key preserves a row's DOM node and state when other rows are added or removed. */
  getRowKey(row: Row): string
  /** Cell renderers by column heading. */
  columns: Record<string, (row: Row) => ComponentChildren>
  getRowClass?(row: Row): string | undefined
  emptyText: string
}

export function Table<Row>({ rows, getRowKey, columns, getRowClass, emptyText }: TableProps<Row>) {
  if (!rows?.length) return <p class="empty-state">{rows ? emptyText : 'Loading…'}</p>
  const columnEntries = Object.entries(columns)
  return (
    <div class="table-container">
      <table>
        <thead>
          <tr>
            {columnEntries.map(([heading]) => (
              <th key={heading}>{heading}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={getRowKey(row)} class={getRowClass?.(row)}>
              {columnEntries.map(([heading, renderCell]) => (
                <td key={heading}>{renderCell(row)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  )
}
