/** The text format of an SQL decimal, and any other string of digits. */
export const DECIMAL_PATTERN = /^(-?)(\d+)(?:\.(\d+))?$/

// A sort key starts with its class. The keys are stored, so the values are fixed.
const POSITIVE = '0'
const NEGATIVE = '1'
const NEGATIVE_INFINITY = '2'
const NULL = '3'
/** Enough for the length of any string in a document. */
const LENGTH_DIGITS = 8
/** Sorts after every digit. */
const TERMINATOR = ':'

/**
 * Returns a string that orders a decimal string by value, at any precision. Other values keep MongoDB's own
 * order and need no key, except those that must sort below the decimals. `"Infinity"` and `"NaN"` follow as text.
 *
 * A greater value has a lesser key, because the values without a key are the greatest, and MongoDB sorts an
 * absent field first.
 */
export function getSortKey(value: unknown): string | undefined {
  if (value === null || value === undefined) return NULL
  if (value === '-Infinity') return NEGATIVE_INFINITY
  const match = typeof value === 'string' && DECIMAL_PATTERN.exec(value)
  if (!match) return undefined
  const [, sign, paddedInteger = '', paddedFraction = ''] = match
  const integer = paddedInteger.replace(/^0+/, '')
  const fraction = paddedFraction.match(/^\d*[1-9]/)?.[0] ?? ''
  const magnitude = String(integer.length).padStart(LENGTH_DIGITS, '0') + integer + fraction
  return sign ? NEGATIVE + magnitude : POSITIVE + reverseOrder(magnitude)
}

/** The nines' complement. With the terminator, a prefix sorts after the strings that extend it. */
const reverseOrder = (digits: string) =>
  digits.replace(/\d/g, (digit) => String(9 - Number(digit))) + TERMINATOR
