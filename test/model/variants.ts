/** One Spin search. */
export interface Variant {
  /** The name of the Promela file, without its extension. */
  readonly model: string
  /** Preprocessor macros, separated by spaces. */
  readonly macros: string
  /** "safe", or the name of the property that must be violated. */
  readonly expectedResult: string
}

const createVariantFactory =
  (model: string) =>
  (expectedResult: string, macros = '') => ({ model, macros, expectedResult })
const [rebuild, fanout, wake, cache] = ['rebuild', 'fanout', 'wake', 'cache'].map(createVariantFactory)

export const VARIANTS: Record<string, Variant> = {
  protocol: rebuild('safe', 'FAULTS=2'),
  'three-changes': rebuild('safe', 'CHANGES=3 WRITERS=1 FAULTS=2'),
  'first-load': rebuild('safe', 'FIRST_LOAD FAULTS=0'),
  'first-load-with-faults': rebuild('safe', 'FIRST_LOAD WRITERS=1 FAULTS=2'),
  'two-outputs': rebuild('safe', 'OUTPUTS=2 FAULTS=0'),
  'two-outputs-with-faults': rebuild('safe', 'OUTPUTS=2 OWED WRITERS=1 FAULTS=2'),
  highway: rebuild('safe', 'HIGHWAY OWED'),
  expiry: rebuild('safe', 'EXPIRE'),
  derived: rebuild('safe', 'DERIVED'),
  fanout: fanout('safe'),
  wake: wake('safe'),
  'wake-clock-steps': wake('safe', 'CLOCK_STEPS'),
  cache: cache('safe'),

  // Mutants. Each comment describes the bug.

  // Write without compare-and-set, because a partition has one owner.
  'blind-late-write': rebuild('monotonic', 'UNCONDITIONAL_WRITE WRITERS=1'),
  // Skip the write when nothing changed.
  'skip-unchanged': rebuild('complete', 'SKIP_UNCHANGED FAULTS=0 ONLY_COMPLETE'),
  // Delete the document instead of leaving a tombstone.
  'hard-delete': rebuild('complete', 'HARD_DELETE FAULTS=0 ONLY_COMPLETE'),
  // Write no tombstone where there is no document.
  'no-tombstone': rebuild('complete', 'NO_TOMBSTONE FAULTS=0 ONLY_COMPLETE'),
  // Let a tombstone expire while an older attempt is in flight. This is the one timing assumption.
  'expire-early': rebuild('complete', 'EXPIRE_EARLY FAULTS=0 ONLY_COMPLETE'),
  // Read the revision after reading the source.
  'revision-last': rebuild('complete', 'REVISION_LAST FAULTS=0 ONLY_COMPLETE'),
  // Acknowledge a signal that arrived during the rebuild.
  fold: rebuild('complete', 'FOLD WRITERS=1 FAULTS=0'),
  // Publish a signal before its commit is visible.
  'no-gate': rebuild('complete', 'NO_BARRIER WRITERS=1 FAULTS=0'),
  // Acknowledge before writing.
  'acknowledge-first': rebuild('complete', 'ACKNOWLEDGE_FIRST WRITERS=1'),
  // Set only the dirty fields in a document that is owed, absent or a tombstone.
  'patch-anything': rebuild('complete', 'PATCH_ANYTHING OWED WRITERS=1 ONLY_COMPLETE'),
  // Mark a document owed without changing its revision.
  'mark-keeps-revision': rebuild('complete', 'MARK_KEEPS_REVISION OWED FIRST_LOAD ONLY_COMPLETE'),
  // Read the inputs of a derived value in separate snapshots.
  'no-snapshot': rebuild('consistent', 'DERIVED NO_SNAPSHOT WRITERS=1 FAULTS=0'),
  // Read only the dirty input of a derived value.
  'dirty-input-only': rebuild('consistent', 'DERIVED DIRTY_ONLY WRITERS=1 FAULTS=0'),
  // Filter a fan-out by the products that exist in the store.
  'fanout-exists-unsuspend': fanout('complete', 'FILTER_BY_STORE'),
  // Look up a fan-out's keys before its commit is visible.
  'fanout-no-gate': fanout('complete', 'NO_BARRIER'),
  // In the first load, skip a product that is not live yet.
  'wake-no-tombstone': wake('complete', 'NO_TOMBSTONE'),
  // Read the clock once for liveness and again for the wake-up.
  'wake-two-readings': wake('complete', 'TWO_READINGS'),
  // Clear a wake-up before its rebuild.
  'wake-poller-clears': wake('complete', 'POLLER_CLEARS'),
  // Use each host's own clock.
  'wake-host-clocks': wake('monotonic', 'HOST_CLOCKS'),
  // Schedule only the times ahead, as if the source's clock never stepped back.
  'wake-no-valid-from': wake('complete', 'CLOCK_STEPS NO_VALID_FROM'),
  // Fill the cache without a lease.
  'cache-plain-fill': cache('complete', 'PLAIN_FILL'),
  // Guard the cache by version alone.
  'cache-versioned': cache('complete', 'VERSIONED_SET'),
  // Delete the cache entry only if the document changed.
  'cache-delete-if-changed': cache('complete', 'DELETE_IF_CHANGED'),
  // Continue after a failed delete without incrementing the epoch.
  'cache-no-epoch': cache('complete', 'NO_EPOCH'),
}
