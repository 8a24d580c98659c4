import type { Key } from '../../actors/core/key.ts'
import type { Stamp } from '../../actors/core/stamp.ts'
import type { SourceReadResult } from '../../actors/document/build.ts'
import { RebuildError } from '../../actors/document/rebuild-error.ts'
import type { View } from '../../actors/view/view.ts'
import type { DocumentStore } from '../ports/store.ts'
import { SourceUnavailableError, tryBuildFields } from '../sources/fresh-build.ts'
import type { SourceReader } from '../sources/source-reader.ts'

/** The share of a view's live documents that may be removed without a change in the source to explain it. */
export const MAX_REMOVAL_RATIO = 0.2
/** At the limit, the standard error of the measured share is 2 percentage points. */
const SAMPLE_SIZE = 400

/** What rebuilding a random sample of a view's live documents would do to them. */
export interface RemovalSample {
  /** The number of keys that have a result. */
  readonly keyCount: number
  readonly removedKeys: readonly Key[]
  readonly failures: readonly { readonly key: Key; readonly error: RebuildError }[]
  /** Set if some keys have no result, because their liveness depends on this source, and it is down. */
  readonly unavailableSource?: string
}

interface Dependencies {
  readonly store: DocumentStore
  readonly sourceReader: SourceReader
}

export const exceedsRemovalLimit = ({ keyCount, removedKeys, failures }: RemovalSample): boolean =>
  removedKeys.length + failures.length > keyCount * MAX_REMOVAL_RATIO

/** Builds a random sample of the stored live keys, and writes nothing. Rejects if the root's source is down. */
export async function sampleRemovals(
  { store, sourceReader }: Dependencies,
  view: View,
): Promise<RemovalSample> {
  // Outputs share their liveness, but one that was just added has no documents yet.
  for (const output of view.outputs) {
    const collection = store.getCollection(view, output)
    const keys = await collection.sampleLiveKeys(SAMPLE_SIZE)
    if (keys.length === 0) continue
    const requests = keys.map((key) => ({ key, sections: view.allSections }))
    const results = await sourceReader.read(view, requests, 'audit')
    // Read last, so that a key that the cluster has removed meanwhile does not count.
    const stamps = await collection.readStamps(keys)
    return summarizeResults(
      view,
      [...results].flatMap(([key, result]): [Key, SourceReadResult][] => {
        const stamp = stamps.get(key)
        // An owed document is already known to be out of date.
        if (!stamp?.live || stamp.owed) return []
        return [[key, { ...result, now: clampToValidPeriod(result.now, stamp) }]]
      }),
    )
  }
  return summarizeResults(view, [])
}

/** The time closest to `now` at which the document is not due, so that the clock alone removes nothing. */
function clampToValidPeriod(now: Date, { validFrom, wakeAt }: Stamp): Date {
  if (wakeAt && wakeAt <= now) return new Date(wakeAt.getTime() - 1)
  return validFrom && validFrom > now ? validFrom : now
}

function summarizeResults(view: View, results: readonly [Key, SourceReadResult][]): RemovalSample {
  const removedKeys: Key[] = []
  const failures: { key: Key; error: RebuildError }[] = []
  let keyCount = 0
  let unavailableSource: string | undefined
  for (const [key, result] of results) {
    const build = buildAvailableFields(view, result)
    if (build instanceof SourceUnavailableError) {
      unavailableSource = build.subject
      continue
    }
    keyCount++
    if (build instanceof RebuildError) failures.push({ key, error: build })
    else if (!build.live) removedKeys.push(key)
  }
  return { keyCount, removedKeys, failures, unavailableSource }
}

/** While a source that liveness does not depend on is down, it evaluates liveness alone. */
function buildAvailableFields(view: View, result: SourceReadResult) {
  if (result.missing && !(result.missing.sections & view.livenessSections))
    return tryBuildFields(view, [], { ...result, missing: undefined })
  return tryBuildFields(
    view,
    view.outputs.flatMap(({ fields }) => fields),
    result,
  )
}
