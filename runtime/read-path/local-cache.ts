import type { Key } from '../../actors/core/key.ts'
import type { Output } from '../../actors/view/output.ts'
import type { SerializedDocument } from './serialized-document.ts'

/** Measured from the start of a load. Bounds staleness when an invalidation message is lost. */
const TTL_MS = 1000
const MAX_BYTES = 32 << 20
const ENTRY_OVERHEAD_BYTES = 300

/** One document's load, and later its result. Concurrent requests for the document share the entry. */
export interface LocalCacheEntry {
  readonly output: Output
  readonly key: Key
  pendingLoad: Promise<void> | undefined
  /** Undefined until loaded; null if the key has no live document. */
  document: SerializedDocument | null | undefined
}

/**
 * The in-process cache of one output. It is cleared as a whole when it expires or is full:
 * entries are too short-lived to justify tracking the age and recency of each.
 */
export class LocalCache {
  #entries = new Map<Key, LocalCacheEntry>()
  #sizeBytes = 0
  #expiresAtMs = 0

  /** Returns the entries that are valid at `nowMs`. The caller adds one for each load that it starts. */
  getEntries(nowMs: number): Map<Key, LocalCacheEntry> {
    if (nowMs >= this.#expiresAtMs || this.#sizeBytes > MAX_BYTES) {
      this.#entries = new Map()
      this.#sizeBytes = 0
      this.#expiresAtMs = nowMs + TTL_MS
    }
    return this.#entries
  }

  /** If the load failed, removes the entry so that the next request retries. */
  finishLoad(entry: LocalCacheEntry): void {
    entry.pendingLoad = undefined
    if (entry.document !== undefined) {
      this.#sizeBytes += ENTRY_OVERHEAD_BYTES + 2 * (entry.document?.objectJson.length ?? 0)
    } else if (this.#entries.get(entry.key) === entry) this.delete(entry.key)
  }

  delete(key: Key): void {
    this.#entries.delete(key)
  }
}
