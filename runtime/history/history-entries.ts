import { isDeepStrictEqual } from 'node:util'
import type { Key } from '../../actors/core/key.ts'
import { type DocumentChange, HISTORY_FORMAT, type HistoryEntry } from '../ports/history.ts'

/**
 * Returns an entry for each change that altered a recorded value. The result does not depend on how the
 * changes are batched, so recording them twice, or in two processes, creates no duplicates.
 */
export function toHistoryEntries(
  changes: readonly DocumentChange[],
  previousEntries: ReadonlyMap<Key, HistoryEntry>,
): HistoryEntry[] {
  const latestEntries = new Map(previousEntries)
  return changes.flatMap(
    ({ key, sequence, at: writtenAt, cause, live, values: writtenValues, isReplacement }) => {
      const previous = latestEntries.get(key)
      const values = live ? { ...(isReplacement ? {} : previous?.values), ...writtenValues } : {}
      if (live === (previous?.live ?? false) && isDeepStrictEqual(values, previous?.values ?? {})) return []
      // After a failover, the new primary's clock may be behind the old one's.
      const at = previous && previous.at > writtenAt ? previous.at : writtenAt
      const entry = { format: HISTORY_FORMAT, key, sequence, at, cause, live, values }
      latestEntries.set(key, entry)
      return [entry]
    },
  )
}
