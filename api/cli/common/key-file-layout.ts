import { ThorError } from '../../../actors/core/error.ts'
import { type KeyType, quoteValue } from '../../../actors/core/key.ts'
import { SPREADSHEET_ERROR } from './key-cell.ts'
import { parseSampleRows, type Row } from './key-file-rows.ts'

/** A file of one column shows no delimiter. It is split on all of these, so that a second value is noticed. */
export const COMMON_DELIMITERS = [',', ';', '\t']
const DETECTABLE_DELIMITERS = [...COMMON_DELIMITERS, '|']
/** Excel's declaration of the delimiter. A tab has been trimmed from it. */
const SEPARATOR_LINE = /^sep=(.?)\1*$/i
const MAX_TITLE_ROWS = 20
/** Only keys follow such a header, so a word below it is an invalid key and not another title. */
const KEY_HEADER = /^(\w*[_ ])?(id|no|number|key|uuid)$/i
const DATE_OR_TIME = /\b(\d{1,4}([-./])\d{1,2}\2\d{1,4}|\d{1,2}:\d\d(:\d\d)?)\b/g

export interface KeyFileOptions {
  /** The header of the key column. */
  readonly column?: string
  /** A character, or `tab`. By default, it is taken from a `sep=` line or from the header. */
  readonly delimiter?: string
}

export interface KeyFileLayout {
  readonly delimiters: readonly string[]
  /** The rows above the first key. */
  readonly skippedRows: readonly Row[]
  /** Defined if `column` selected it. */
  readonly header?: Row
  readonly columnIndex: number
}

/** Determines the layout of a file from its first bytes. Returns undefined if no row has the header `column`. */
export function detectLayout(
  sample: Buffer,
  keyType: KeyType,
  { column, delimiter }: KeyFileOptions,
): KeyFileLayout | undefined {
  const [firstLine] = parseSampleRows(sample, ['\x1f'])
  const separator = SEPARATOR_LINE.exec(firstLine?.cells[0] ?? '')?.[1]
  const declaredDelimiter = delimiter || (separator === '' ? 'tab' : separator)
  const declaredDelimiters = declaredDelimiter && [
    /^(tab|\\t)$/.test(declaredDelimiter) ? '\t' : declaredDelimiter,
  ]
  if (column !== undefined) return findHeader(sample, column, declaredDelimiters || DETECTABLE_DELIMITERS)

  const delimiters = declaredDelimiters || COMMON_DELIMITERS
  const rows = parseSampleRows(sample, delimiters)
  const separatorRowCount = separator === undefined ? 0 : 1
  // Any text is a valid text key, so such a file has a header only if `column` names it.
  const titleRowCount = keyType === 'text' ? 0 : countTitleRows(rows.slice(separatorRowCount))
  const skippedRows = rows.slice(0, separatorRowCount + titleRowCount)
  return { delimiters, skippedRows, columnIndex: rows[skippedRows.length]?.cells.findIndex(Boolean) ?? 0 }
}

/** Finds the first row that has the cell `column` when split on one of `candidateDelimiters`. */
function findHeader(
  sample: Buffer,
  column: string,
  candidateDelimiters: readonly string[],
): KeyFileLayout | undefined {
  const isKeyHeader = (cell: string) => normalizeHeader(cell) === normalizeHeader(column)
  const [layout, otherLayout] = candidateDelimiters
    .flatMap((delimiter) => {
      const rows = parseSampleRows(sample, [delimiter])
      const header = rows.find(({ cells }) => cells.some(isKeyHeader))
      if (!header) return []
      const skippedRows = rows.slice(0, rows.indexOf(header) + 1)
      return {
        delimiters: [delimiter],
        skippedRows,
        header,
        columnIndex: header.cells.findIndex(isKeyHeader),
      }
    })
    .sort((a, b) => a.header.lineNumber - b.header.lineNumber)
  if (!layout) return undefined
  const { cells, lineNumber } = layout.header
  if (cells.filter(isKeyHeader).length > 1) {
    throw new ThorError(
      'bad-key',
      `line ${lineNumber} has several columns named ${quoteValue(column)}. Rename all but one.`,
    )
  }
  return otherLayout?.header.lineNumber === lineNumber ? { ...layout, delimiters: COMMON_DELIMITERS } : layout
}

const normalizeHeader = (text: string) => text.normalize('NFKC').replace(/\s+/g, ' ').trim().toLowerCase()

/**
 * Counts the titles and the header above integer or UUID keys. The last of them must not resemble a key, so
 * that a mistyped first key is an error. A title above it may have numbers.
 */
function countTitleRows(rows: readonly Row[]): number {
  let titleRowCount = 0
  for (const [index, { cells }] of rows.slice(0, MAX_TITLE_ROWS).entries()) {
    const values = cells.filter(Boolean)
    const text = values.join(' ')
    if (SPREADSHEET_ERROR.test(text) || /[\da-f]{8}-[\da-f]{4}|[\da-f]{16}/i.test(text)) break
    if (KEY_HEADER.test(text)) return index + 1
    // The header of several columns is no title, though a title may contain a delimiter.
    const isTableHeader = values.length > 1 && rows[index + 1]?.cells.length === cells.length
    if (isName(text) && !isTableHeader) titleRowCount = index + 1
    else if (!/\p{L}{2}/u.test(text)) break
  }
  return titleRowCount
}

/** Excludes text with a digit, or with only letters that resemble digits. Excel names a column `Column1`. */
function isName(text: string): boolean {
  return /^column ?\d$/i.test(text) || !/\p{Nd}|^[lIoO]+$/u.test(text.replace(DATE_OR_TIME, '-'))
}
