import { pipeline } from 'node:stream'
import { type Options, parse } from 'csv-parse'
import { parse as parseSync } from 'csv-parse/sync'

const PARSER_OPTIONS: Options = {
  bom: true,
  record_delimiter: ['\r\n', '\n', '\r'],
  trim: true,
  relax_column_count: true,
  relax_quotes: true,
  max_record_size: 1 << 20,
  info: true,
}

/** A row that is not blank. */
export interface Row {
  readonly cells: readonly string[]
  readonly lineNumber: number
}

interface ParsedRecord {
  readonly record: string[]
  readonly info: { readonly lines: number }
}

/** Parses the first bytes of a file, and ignores syntax errors, since they may end within a row. */
export function parseSampleRows(sample: Buffer, delimiters: readonly string[]): Row[] {
  const options = { ...PARSER_OPTIONS, delimiter: [...delimiters], skip_records_with_error: true }
  return (parseSync(sample, options) as unknown as ParsedRecord[]).flatMap((record) => toRow(record) ?? [])
}

export async function* parseRows(
  chunks: AsyncIterable<Buffer>,
  delimiters: readonly string[],
): AsyncGenerator<Row> {
  const parser = parse({ ...PARSER_OPTIONS, delimiter: [...delimiters] })
  for await (const record of pipeline(chunks, parser, () => {})) {
    const row = toRow(record)
    if (row) yield row
  }
}

function toRow({ record, info }: ParsedRecord): Row | undefined {
  const cells = record.map((cell) => cell.trim())
  return cells.some(Boolean) ? { cells, lineNumber: info.lines } : undefined
}
