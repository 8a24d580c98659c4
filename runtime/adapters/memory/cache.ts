import { LRUCache } from 'lru-cache'
import type { Environment } from '../../base/environment.ts'
import { type Cache, type CacheEntry, LEASE_MS } from '../../ports/cache.ts'

const MAX_BYTES = 64 << 20
const ITEM_OVERHEAD_BYTES = 200

/** An entry if it has `bytes`, otherwise a lease. */
interface CacheItem {
  readonly epoch: string
  readonly expiresAtMs: number
  readonly lease?: string
  readonly bytes?: Buffer
}

export class MemoryCache implements Cache {
  readonly #env: Pick<Environment, 'now'>
  readonly #listeners = new Set<(names: readonly string[]) => void>()
  readonly #items = new LRUCache<string, CacheItem>({
    maxSize: MAX_BYTES,
    sizeCalculation: ({ bytes }) => ITEM_OVERHEAD_BYTES + (bytes?.length ?? 0),
  })

  constructor(env: Pick<Environment, 'now'>) {
    this.#env = env
  }

  async getEntries(epoch: string, names: readonly string[]): Promise<(Buffer | undefined)[]> {
    return names.map((name) => this.#getItem(epoch, name)?.bytes)
  }

  async acquireLeases(epoch: string, names: readonly string[], lease: string): Promise<void> {
    const expiresAtMs = this.#env.now() + LEASE_MS
    for (const name of names)
      if (!this.#getItem(epoch, name)) this.#items.set(name, { epoch, expiresAtMs, lease })
  }

  async fillEntries(epoch: string, entries: readonly CacheEntry[], lease: string): Promise<void> {
    for (const { name, bytes, ttlMs } of entries) {
      if (this.#getItem(epoch, name)?.lease !== lease) continue
      this.#items.set(name, { epoch, expiresAtMs: this.#env.now() + ttlMs, bytes })
    }
  }

  async deleteEntries(names: readonly string[]): Promise<void> {
    for (const name of names) this.#items.delete(name)
    for (const listener of this.#listeners) listener(names)
  }

  subscribe(listener: (names: readonly string[]) => void, signal: AbortSignal): void {
    this.#listeners.add(listener)
    signal.addEventListener('abort', () => this.#listeners.delete(listener))
  }

  async ping(): Promise<void> {}

  #getItem(epoch: string, name: string): CacheItem | undefined {
    const item = this.#items.get(name)
    return item?.epoch === epoch && this.#env.now() < item.expiresAtMs ? item : undefined
  }
}
