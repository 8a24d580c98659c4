import { ThorError } from '../../actors/core/error.ts'
import type { Key } from '../../actors/core/key.ts'
import { DECIMAL_PATTERN, getSortKey } from '../../actors/core/sort-key.ts'
import type { HistoryEntries, HistoryEntry } from '../ports/history.ts'

const PAGE_SIZE = 1000
const MAX_PAGE_COUNT = 20

type NumericValue = number | bigint | string

export interface LowestValue {
  readonly value: NumericValue
  /** When it was last set, which may be before the period. */
  readonly at: Date
}

/** The lowest number at `path` that `key` has had since `since`, including the value that it had then. */
export async function findLowestValue(
  entries: HistoryEntries,
  key: Key,
  path: string,
  since: Date,
): Promise<LowestValue | null> {
  let lowest: LowestValue | null = null
  let before: bigint | undefined
  for (let pageCount = 0; pageCount < MAX_PAGE_COUNT; pageCount++) {
    const page = await entries.list(key, { before, limit: PAGE_SIZE })
    for (const entry of page) {
      const value = getNumericValue(entry, path)
      if (value !== undefined && (!lowest || isLess(value, lowest.value))) lowest = { value, at: entry.at }
      if (entry.at <= since) return lowest
      before = entry.sequence
    }
    if (page.length < PAGE_SIZE) return lowest
  }
  throw new ThorError(
    'too-many-entries',
    `Key ${key} changed ${MAX_PAGE_COUNT * PAGE_SIZE} times or more since ${since.toISOString()}. Request fewer days.`,
  )
}

/** Values that round to the same double are compared by sort key, which is greater for the lesser value. */
function isLess(a: NumericValue, b: NumericValue): boolean {
  if (Number(a) !== Number(b)) return Number(a) < Number(b)
  return (getSortKey(String(a)) ?? '') > (getSortKey(String(b)) ?? '')
}

function getNumericValue({ values }: HistoryEntry, path: string): NumericValue | undefined {
  const value = path.split('.').reduce<unknown>((parent, name) => parent?.[name as keyof object], values)
  const isNumeric =
    typeof value === 'bigint' ||
    Number.isFinite(value) ||
    (typeof value === 'string' && DECIMAL_PATTERN.test(value))
  return isNumeric ? (value as NumericValue) : undefined
}
