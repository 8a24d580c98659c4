import type { Failure } from '../core/stamp.ts'
import type { ConditionalWrite } from './write.ts'

/** The result of a rebuild. With any status but `rebuilt`, the document is marked owed for a later rebuild. */
export type RebuildOutcome =
  | { readonly status: 'rebuilt'; readonly live: boolean; readonly changed: readonly string[] }
  | { readonly status: 'failed'; readonly failure: Failure; readonly dead: boolean }
  /** `source` is unavailable. The fields that depend on it keep their previous values. */
  | { readonly status: 'waiting'; readonly source: string }
  /** Another process won the compare-and-set, and will perform the rebuild. `changed` is that of the lost write. */
  | { readonly status: 'contended'; readonly changed: readonly string[] }

/** Returns the most severe outcome among one key's writes: `failed`, then `waiting`, then `rebuilt`. */
export function getRebuildOutcome(writes: readonly ConditionalWrite[]): RebuildOutcome {
  let unavailableSource: string | undefined
  for (const { stamp } of writes) {
    const { owed } = stamp
    if (owed?.state === 'waiting') unavailableSource = owed.source
    else if (owed?.failure) return { status: 'failed', failure: owed.failure, dead: owed.state === 'dead' }
  }
  if (unavailableSource !== undefined) return { status: 'waiting', source: unavailableSource }
  return {
    status: 'rebuilt',
    live: writes.some(({ stamp }) => stamp.live),
    changed: getChangedFields(writes),
  }
}

export function getChangedFields(writes: readonly ConditionalWrite[]): string[] {
  const changed: string[] = []
  for (const write of writes)
    for (const name of write.changed) if (!changed.includes(name)) changed.push(name)
  return changed
}
