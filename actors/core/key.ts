import { ThorError } from './error.ts'

/** A key in canonical form. It is always a string, which represents every int64 exactly. */
export type Key = string
export type KeyType = 'integer' | 'text' | 'uuid'

/** Limits keys that do not come from a database source. It is above what a database's index accepts. */
export const MAX_KEY_LENGTH = 3000
const MAX_QUOTED_LENGTH = 60

const CANONICAL_INTEGER = /^[1-9]\d{0,17}$/
const INTEGER = /^[+-]?\d{1,40}$/
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i
const NUL_OR_LONE_SURROGATE = /[\0\p{Surrogate}]/u

export const fitsInt64 = (value: bigint): boolean => BigInt.asIntN(64, value) === value

const KEY_FORMATS: Record<KeyType, { expected: string; canonicalize(text: string): Key | undefined }> = {
  integer: {
    expected: 'an integer within int64',
    canonicalize(text) {
      if (CANONICAL_INTEGER.test(text)) return text
      return INTEGER.test(text) && fitsInt64(BigInt(text)) ? BigInt(text).toString() : undefined
    },
  },
  text: {
    expected: 'valid Unicode text without NUL',
    canonicalize: (text) => (NUL_OR_LONE_SURROGATE.test(text) ? undefined : text),
  },
  uuid: {
    expected: 'a UUID',
    canonicalize: (text) => (UUID.test(text) ? text.toLowerCase() : undefined),
  },
}

/** Returns the canonical key, or undefined if `value` is not an exact key of this `type`. */
export function toKey(type: KeyType, value: unknown): Key | undefined {
  const isExact = typeof value === 'string' || typeof value === 'bigint' || Number.isSafeInteger(value)
  return isExact ? KEY_FORMATS[type].canonicalize(String(value)) : undefined
}

export function parseKey(type: KeyType, value: unknown): Key {
  const key = toKey(type, value)
  if (key !== undefined) return key
  const expected =
    typeof value === 'number' ? 'a string, which keeps every digit' : KEY_FORMATS[type].expected
  throw new ThorError('bad-key', `The key ${quoteValue(value)} must be ${expected}.`)
}

/** Formats `value` for an error message. An object parsed from a message may shadow `toString`. */
export function quoteValue(value: unknown): string {
  const isObject = typeof value === 'object' && value !== null && !(value instanceof Date)
  return isObject
    ? Object.prototype.toString.call(value)
    : JSON.stringify(String(value).slice(0, MAX_QUOTED_LENGTH))
}

/** Sorts as the store does: integers numerically, and text and UUIDs by their UTF-8 bytes. */
export function createKeyComparator(type: KeyType): (a: Key, b: Key) => number {
  if (type === 'integer') return (a, b) => Number(BigInt(a) - BigInt(b))
  return (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b))
}
