import type { KeyType } from '../../actors/core/key.ts'

/**
 * - `primary`: the member that this process takes for the primary.
 * - `majority`: the same, but only committed writes, and never older than this process's earlier reads of the collection.
 * - `linearizable`: has every acknowledged write, even if that member was deposed. It takes up to 100 ms more.
 * - `secondary`: like `majority`, but from a secondary that is at most seconds behind.
 * - `current-secondary`: a secondary that has caught up with the primary. It costs a round trip to the primary.
 */
export type ReadConsistency = 'primary' | 'majority' | 'linearizable' | 'secondary' | 'current-secondary'

/** The collection of an output or of an inbox. */
export interface CollectionLocation {
  readonly name: string
  readonly store?: string
  readonly keyType: KeyType
}

/** A permanent tombstone. It is emptied, dropped and restored with its collection, and so reveals the loss. */
export interface Sentinel {
  /** Changes after each loss. */
  readonly revision: string
  /** Only increases. Undefined after a rebuild of its key has replaced it with an ordinary tombstone. */
  readonly counter: number | undefined
}

export interface SentinelStore {
  readSentinel(collection: CollectionLocation, consistency: ReadConsistency): Promise<Sentinel | undefined>
  /** Creates it with the counter 0, unless it exists. */
  createSentinel(collection: CollectionLocation, revision: string): Promise<void>
  /** A compare-and-set. Durable once it resolves to true. */
  updateSentinel(collection: CollectionLocation, from: Sentinel, to: Sentinel): Promise<boolean>
}
