import { ThorError } from '../../../actors/core/error.ts'
import { type Key, type KeyType, parseKey, quoteValue, toKey } from '../../../actors/core/key.ts'

export const SPREADSHEET_ERROR = /^#(N\/A|(REF|VALUE|NULL|NUM|DIV\/0|SPILL)!|NAME\?|#{2,})$/
/** How exports keep a spreadsheet from converting a value: `="007"`. */
const TEXT_FORMULA = /^="(.*)"$/
const SCIENTIFIC_NOTATION = { integer: /^[\d.,]+e\+?\d+$/i, text: /^\d[.,]\d+E\+\d+$/, uuid: undefined }
const ZERO_FRACTION = /^([+-]?\d+)[.,]0+$/
/** Groups of three digits, or of two as in India. A plain space is excluded, since it may separate two keys. */
const GROUPED_INTEGER =
  /^([+-]?[1-9]\d{0,2}([,.'’\u00a0\u202f\u2009])(?:(?:\d{2}\2)*|(?:\d{3}\2)*)\d{3})(?:(?!\2)[.,]0+)?$/
const BRACED_OR_COMPACT_UUID = /^\{?(\w{8})-?(\w{4})-?(\w{4})-?(\w{4})-?(\w{12})\}?$/

/** Returns the key that a spreadsheet's cell shows. Throws if it shows none, or may show either of two. */
export function parseKeyCell(keyType: KeyType, cell: string): Key {
  const text = cell.replace(TEXT_FORMULA, '$1')
  if (!text) throw createError('The key is empty.')
  if (text.includes('\ufffd')) {
    throw createError(`The key ${quoteValue(text)} is not valid UTF-8. Save the file as "CSV UTF-8".`)
  }
  if (SCIENTIFIC_NOTATION[keyType]?.test(text)) {
    throw createError(
      `A spreadsheet has rounded the key to ${text}. Format the column as text and fill it again.`,
    )
  }
  if (SPREADSHEET_ERROR.test(text)) throw createError(`The key ${quoteValue(text)} is a spreadsheet error.`)
  if (/[\r\n]/.test(text))
    throw createError(`The key ${quoteValue(text)} has a line break. Check its quotes.`)
  return toKey(keyType, text) ?? toKey(keyType, removeFormatting(keyType, text)) ?? parseKey(keyType, text)
}

function removeFormatting(keyType: KeyType, text: string): string {
  // Removes invisible characters and a spreadsheet's text prefix, and converts full-width characters.
  const plainText = text
    .replace(/\p{Cf}|^'/gu, '')
    .replace(/[！-～]/g, (character) => character.normalize('NFKC'))
  if (keyType === 'uuid') return plainText.replace(BRACED_OR_COMPACT_UUID, '$1-$2-$3-$4-$5')
  return keyType === 'integer' ? removeNumberFormat(plainText) : text
}

/** A key has no fraction, so `1,001` and `1.001` can only be 1001. */
function removeNumberFormat(text: string): string {
  const withoutFraction = ZERO_FRACTION.exec(text)?.[1]
  const withoutGroups = GROUPED_INTEGER.exec(text)?.[1]?.replace(/[^\d+-]/g, '')
  if (withoutFraction && withoutGroups) {
    throw createError(
      `The key ${quoteValue(text)} may be ${withoutFraction} or ${withoutGroups}. Format the column without separators.`,
    )
  }
  const digits = withoutFraction ?? withoutGroups
  if (digits && Math.abs(Number(digits)) >= 1e15) {
    throw createError(
      `The key ${quoteValue(text)} was saved as a floating-point number, which keeps only 15 digits. Format the column as text and fill it again.`,
    )
  }
  return digits ?? text
}

const createError = (message: string) => new ThorError('bad-key', message)
