import { createReadStream } from 'node:fs'
import { getErrorMessage, ThorError } from '../../../actors/core/error.ts'
import type { Key, KeyType } from '../../../actors/core/key.ts'
import { parseKeyCell } from './key-cell.ts'
import {
  COMMON_DELIMITERS,
  detectLayout,
  type KeyFileLayout,
  type KeyFileOptions,
} from './key-file-layout.ts'
import { parseRows, type Row } from './key-file-rows.ts'

/** The header must be within this many bytes. */
const SAMPLE_BYTES = 1 << 16

/** Reads the keys of a CSV file saved by a spreadsheet or an editor. `onSkip` receives each row above the keys. */
export async function* readKeyFile(
  path: string,
  keyType: KeyType,
  options: KeyFileOptions = {},
  onSkip?: (row: Row) => void,
): AsyncGenerator<Key> {
  const stream = createReadStream(path)
  let keyCount = 0
  try {
    const { sample, chunks } = await readSample(stream[Symbol.asyncIterator]())
    const layout = detectLayout(sample, keyType, options)
    if (!layout) throw new ThorError('bad-key', `it has no column "${options.column}".`)
    const lastSkippedLine = layout.skippedRows.at(-1)?.lineNumber ?? 0
    for await (const row of parseRows(chunks, layout.delimiters)) {
      if (row.lineNumber > lastSkippedLine) {
        yield parseKeyRow(row, keyType, layout)
        keyCount++
      } else if (row.lineNumber !== layout.header?.lineNumber) {
        onSkip?.(row)
      }
    }
  } catch (error) {
    const message = getErrorMessage(error)
    throw new ThorError(
      'bad-key',
      error instanceof RowError ? `${path}, ${message}` : `Cannot read ${path}: ${message}`,
    )
  } finally {
    stream.destroy()
  }
  if (keyCount === 0) throw new ThorError('bad-key', `${path} has no keys.`)
}

class RowError extends Error {}

/** Returns the first bytes, and every chunk including them. The file may be a pipe, so it is read only once. */
async function readSample(iterator: AsyncIterableIterator<Buffer>) {
  let sample = Buffer.alloc(0)
  while (sample.length < SAMPLE_BYTES) {
    const { done, value } = await iterator.next()
    if (done) break
    sample = Buffer.concat([sample, value])
  }
  async function* readChunks() {
    yield sample
    yield* iterator
  }
  return { sample, chunks: readChunks() }
}

function parseKeyRow(row: Row, keyType: KeyType, layout: KeyFileLayout): Key {
  try {
    assertAligned(row, keyType, layout)
    return parseKeyCell(keyType, row.cells[layout.columnIndex] ?? '')
  } catch (error) {
    throw new RowError(`line ${row.lineNumber}: ${getErrorMessage(error)}`)
  }
}

/** Throws if a stray delimiter may have truncated the key, or shifted another value into its column. */
function assertAligned({ cells }: Row, keyType: KeyType, { header, columnIndex }: KeyFileLayout): void {
  if (!header) {
    const valueCount = cells.filter(Boolean).length
    if (valueCount === 1) return
    throw new Error(
      `The row has ${valueCount} columns; expected 1. Select the key column with --column, or quote the key.`,
    )
  }
  // A spreadsheet pads every row with empty cells, up to the length of the longest.
  const isPadded = cells.length === header.cells.length
  const [cellCount, columnCount] = isPadded
    ? [countUnpaddedCells(cells), countUnpaddedCells(header.cells)]
    : [cells.length, header.cells.length]
  const [keyCell = '', nextCell = ''] = cells.slice(columnIndex)
  const mayBeShifted = columnIndex > 0 && !isPadded
  const mayContinueKey = keyType === 'text' || columnCount === 1 ? nextCell !== '' : /^\d/.test(nextCell)
  const mayBeTruncated = cellCount > columnCount && mayContinueKey
  const mayUseOtherDelimiter =
    cells.length < header.cells.length && COMMON_DELIMITERS.some((delimiter) => keyCell.includes(delimiter))
  if (!mayBeShifted && !mayBeTruncated && !mayUseOtherDelimiter) return
  throw new Error(
    `The row has ${cellCount} cells; expected ${columnCount}, as in the header. Use one delimiter, and quote the cells that contain it.`,
  )
}

const countUnpaddedCells = (cells: readonly string[]) => cells.findLastIndex(Boolean) + 1
