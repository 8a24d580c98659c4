import { fitsInt64 } from './key.ts'

/** MongoDB allows 100 levels of nesting, and a write command adds a few levels around the value. */
const MAX_DEPTH = 90

const FNV_OFFSET_BASIS = 0x811c9dc5
const FNV_PRIME = 0x01000193

// Type tags. Hashes are stored in `Stamp.digests`, so the values are fixed.
const INT32_TAG = 1
const TRUE_TAG = 2
const FALSE_TAG = 3
const NULL_TAG = 4
const START_TAG = 5
const END_TAG = 6

/**
 * Returns a 31-bit FNV-1a hash of `value`. Throws for values that the MongoDB driver would silently
 * corrupt: it overflows a bigint outside int64, omits a function and stores an Invalid Date as 0.
 */
export function hashFieldValue(value: unknown): number {
  return mixValue(FNV_OFFSET_BASIS, value, 0) >> 1
}

const mix = (hash: number, word: number) => Math.imul(hash ^ word, FNV_PRIME)

function mixString(seed: number, text: string): number {
  let hash = mix(seed, text.length)
  for (let index = 0; index < text.length; index++) hash = mix(hash, text.charCodeAt(index))
  return hash
}

function mixValue(hash: number, value: unknown, depth: number): number {
  switch (typeof value) {
    case 'string':
      return mixString(hash, value)
    case 'number':
      return (value | 0) === value ? mix(mix(hash, INT32_TAG), value) : mixString(hash, String(value))
    case 'boolean':
      return mix(hash, value ? TRUE_TAG : FALSE_TAG)
    case 'undefined':
      return mix(hash, NULL_TAG)
    case 'bigint':
      if (!fitsInt64(value))
        throw new RangeError(`Bigint ${value} does not fit in int64. Store it as a string.`)
      return mixString(hash, String(value))
    case 'object':
      return value === null ? mix(hash, NULL_TAG) : mixObject(hash, value, depth + 1)
    default:
      throw new TypeError(`A value of type ${typeof value} cannot be stored.`)
  }
}

function mixObject(seed: number, value: object, depth: number): number {
  if (depth > MAX_DEPTH) throw new RangeError(`The value is nested more than ${MAX_DEPTH} levels deep.`)
  if (value instanceof Date) return mixString(seed, value.toISOString())
  let hash = mix(seed, START_TAG)
  if (Array.isArray(value) || value instanceof Uint8Array) {
    for (const item of value) hash = mixValue(hash, item, depth)
  } else if (Symbol.toStringTag in value) {
    throw new TypeError(
      `A value of type ${value[Symbol.toStringTag]} cannot be stored; expected a plain object or an array.`,
    )
  } else {
    for (const name in value) hash = mixValue(mixString(hash, name), value[name as keyof object], depth)
  }
  return mix(hash, END_TAG)
}
