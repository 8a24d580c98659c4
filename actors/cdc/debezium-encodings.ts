import { quoteValue } from '../core/key.ts'
import type { RowChange, RowValues, WatchedColumn } from '../view/change-topics.ts'
import type { DebeziumEvent, FieldSchema } from './debezium-envelope.ts'

/** Types whose distinct values have distinct encodings, whatever the connector's settings. */
const LOSSLESS_TYPES =
  /^(smallint|integer|bigint|boolean|uuid|date|real|double precision|timestamp(\(\d\))? with time zone|time(stamp)?\([0-3]\) without time zone)$/
/** Types that lose information even as strings: fractional digits, or the offset. */
const LOSSY_TYPES = /^(money|time(\(\d\))? with time zone)$/
const EXACT_TIME_SCHEMAS = /^io\.debezium\.time\.(Micro|Nano)Time/
const NUMERIC_TYPE = /^numeric(?:\((\d+),(-?\d+)\))?$/
const PLAIN_DECIMAL = /^(-?\d+(\.\d+)?|NAN)$/i
/** How Java prints a large or a small double. `decodeJson` may return it as a string. */
const SCIENTIFIC_NOTATION = /^-?\d\.\d+E-?\d+$/
/** Both a decimal integer and valid base64. */
const BASE64_DIGITS = /^(\d{4})+$/
/** Distinct decimals of up to this precision are distinct as doubles. */
const DOUBLE_PRECISION_DIGITS = 15

/**
 * Returns the changes that `event` may stand for, without the old values that cannot be compared. Throws,
 * naming the connector's setting, if a route's column does not have the database's value.
 */
export function toReliableChanges(
  { change, fields }: DebeziumEvent,
  columns: readonly WatchedColumn[],
): RowChange[] {
  const { before, after } = change
  const comparable = before && { ...before }
  const alternatives: RowValues[] = []
  for (const column of columns) {
    const { name, type, isRouted } = column
    const field = fields?.find((candidate) => candidate.field === name)
    if (!isRouted) {
      if (comparable && !isLossless(type, comparable[name], field)) comparable[name] = undefined
      continue
    }
    for (const value of new Set([before?.[name], after?.[name]])) {
      if (value === null || value === undefined) continue
      assertRoutable(column, value, field)
      const alternative = field ? undefined : decodeAsPreciseDecimal(type, value)
      if (alternative !== undefined) alternatives.push({ [name]: alternative })
    }
  }
  return [
    comparable ? { ...change, before: comparable } : change,
    ...alternatives.map((values) => ({ ...change, before: undefined, after: values, echo: true })),
  ]
}

/** Whether no other value of `type` is encoded as `value`. */
function isLossless(type: string, value: unknown, field: FieldSchema | undefined): boolean {
  if (value === null || LOSSLESS_TYPES.test(type)) return true
  if (NUMERIC_TYPE.test(type)) return !isRoundedDecimal(type, value)
  // Only its schema shows that a string is not truncated, or that a time is not in milliseconds.
  if (!field || LOSSY_TYPES.test(type)) return false
  if (field.type !== 'string' && field.type !== 'bytes') return EXACT_TIME_SCHEMAS.test(field.name ?? '')
  return findColumnMapping(value, field) === undefined
}

function assertRoutable({ name, type }: WatchedColumn, value: unknown, field: FieldSchema | undefined): void {
  const reject = (fix: string) => {
    throw new Error(
      `Column "${name}" (${type}) is ${quoteValue(value)}; expected the database's value, which a route needs. ${fix}`,
    )
  }
  if (NUMERIC_TYPE.test(type)) {
    if (!isExactDecimal(type, value, field)) reject('Set decimal.handling.mode=string on the connector.')
    return
  }
  const mapping = findColumnMapping(value, field)
  if (mapping) reject(`Remove the column from the connector's ${mapping}.`)
  if (typeof value === 'object' || field?.type === 'bytes')
    reject(
      'The connector has no text form of this type (see include.unknown.datatypes). Route by another column.',
    )
}

function isExactDecimal(type: string, value: unknown, field: FieldSchema | undefined): boolean {
  if (typeof value === 'number') return !isRoundedDecimal(type, value)
  if (typeof value !== 'string' || !PLAIN_DECIMAL.test(value)) return false
  if (field) return field.type === 'string'
  // As a string, a decimal with a positive scale always has a decimal point.
  return !(BASE64_DIGITS.test(value) && parseNumericType(type).scale > 0)
}

function isRoundedDecimal(type: string, value: unknown): boolean {
  const isDouble = typeof value === 'number' || (typeof value === 'string' && SCIENTIFIC_NOTATION.test(value))
  return isDouble && parseNumericType(type).precision > DOUBLE_PRECISION_DIGITS
}

/**
 * Without a schema, "1234" is either 1234 or, under decimal.handling.mode=precise, the base64 of -2658824.
 * Returns the latter if the column can hold it.
 */
function decodeAsPreciseDecimal(type: string, value: unknown): bigint | undefined {
  if (typeof value !== 'string' || !BASE64_DIGITS.test(value)) return undefined
  const { precision, scale } = parseNumericType(type)
  // Any other type has no precision, and a numeric that has none is sent as a struct.
  if (precision === Infinity) return undefined
  const bytes = Buffer.from(value, 'base64')
  const unscaled = BigInt.asIntN(bytes.length * 8, BigInt(`0x${bytes.toString('hex')}`))
  return -unscaled < 10n ** BigInt(precision) ? unscaled * 10n ** BigInt(-scale) : undefined
}

function parseNumericType(type: string): { precision: number; scale: number } {
  const [, precision = Infinity, scale = 0] = NUMERIC_TYPE.exec(type) ?? []
  return { precision: Number(precision), scale: Number(scale) }
}

/** Returns the connector setting that has replaced or may have shortened `value`. */
function findColumnMapping(value: unknown, field: FieldSchema | undefined): string | undefined {
  const { masked, truncateLength } = field?.parameters ?? {}
  if (masked || (!field && typeof value === 'string' && /^\*+$/.test(value))) return 'column.mask settings'
  const isTruncated = truncateLength !== undefined && String(value).length >= Number(truncateLength)
  return isTruncated ? `column.truncate.to.${truncateLength}.chars` : undefined
}
