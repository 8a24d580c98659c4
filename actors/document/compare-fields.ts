import { isDeepStrictEqual } from 'node:util'
import type { FieldValues } from '../view/output.ts'

export interface FieldDifference {
  /** For example `['price', 'sale']`. The first element is a field of the output. */
  readonly path: readonly string[]
  /** `stored` or `fresh` is undefined if the path does not exist on that side. */
  readonly stored: unknown
  readonly fresh: unknown
}

/** Lists the paths at which `stored` and `fresh` differ. Comparison is strict: 1, 1n and '1' all differ. */
export function compareFields(stored: FieldValues, fresh: FieldValues): FieldDifference[] {
  return findDifferences([], stored, toStoredValue(fresh))
}

function findDifferences(path: readonly string[], stored: unknown, fresh: unknown): FieldDifference[] {
  const haveSameShape = Array.isArray(stored)
    ? Array.isArray(fresh) && stored.length === fresh.length
    : isPlainObject(stored) && isPlainObject(fresh)
  if (!haveSameShape) return isDeepStrictEqual(stored, fresh) ? [] : [{ path, stored, fresh }]
  const storedEntries = new Map(Object.entries(stored as object))
  const freshEntries = new Map(Object.entries(fresh as object))
  return [...new Set([...freshEntries.keys(), ...storedEntries.keys()])].flatMap((name) =>
    findDifferences([...path, name], storedEntries.get(name), freshEntries.get(name)),
  )
}

const isPlainObject = (value: unknown) =>
  typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype

/** Returns `value` as it would be after a round trip through the store. */
function toStoredValue(value: unknown): unknown {
  if (typeof value === 'string') return value.replace(/\p{Surrogate}/gu, '\ufffd')
  if (typeof value !== 'object' || value === null || value instanceof Date) return value
  if (value instanceof Uint8Array) return Buffer.from(value)
  if (Array.isArray(value)) return Array.from(value, (item) => toStoredValue(item) ?? null)
  return Object.fromEntries(
    Object.entries(value).flatMap(([name, item]) =>
      item === undefined ? [] : [[name, toStoredValue(item)]],
    ),
  )
}
