export interface CacheEntry {
  readonly name: string
  readonly bytes: Buffer
  readonly ttlMs: number
}

/** If a reader dies while it holds a lease, nobody can fill that entry for this long. */
export const LEASE_MS = 10_000

/**
 * A cache that all processes share. It may evict any entry or lease at any time, and never restores
 * one. An entry or a lease is visible only in the epoch in which it was created.
 */
export interface Cache {
  /** In the order of `names`, in one round trip. */
  getEntries(epoch: string, names: readonly string[]): Promise<(Buffer | undefined)[]>
  /** Sets `leaseId` on each name that has neither an entry nor a lease. */
  acquireLeases(epoch: string, names: readonly string[], leaseId: string): Promise<void>
  /** Stores each entry whose name still holds `leaseId`. */
  fillEntries(epoch: string, entries: readonly CacheEntry[], leaseId: string): Promise<void>
  /** Deletes entries and leases of every epoch, and then notifies all subscribers. */
  deleteEntries(names: readonly string[]): Promise<void>
  /** Reports deletions until `signal` aborts. Those made during an outage are missed. */
  subscribe(onDelete: (names: readonly string[]) => void, signal: AbortSignal): void
  /** Rejects unless the cache is usable. */
  ping(): Promise<void>
}
