import { createKeyComparator } from '../../../actors/core/key.ts'

const TYPE_ORDER = ['null', 'number', 'string', 'boolean', 'object']
const compareText = createKeyComparator('text')

const getTypeRank = (value: unknown) =>
  TYPE_ORDER.indexOf((value ?? null) === null ? 'null' : typeof value === 'bigint' ? 'number' : typeof value)

/** Compares in MongoDB's sort order: null, numbers (NaN first), strings by UTF-8 bytes, booleans, dates. */
export function compareScalars(a: unknown, b: unknown): number {
  const typeOrder = getTypeRank(a) - getTypeRank(b) || Number(Number.isNaN(b)) - Number(Number.isNaN(a))
  if (typeOrder !== 0) return typeOrder
  if (typeof a === 'string') return compareText(a, b as string)
  return Number((a as number) > (b as number)) - Number((a as number) < (b as number))
}
