import type { Key } from '../../actors/core/key.ts'
import type { Output } from '../../actors/view/output.ts'
import type { View } from '../../actors/view/view.ts'
import { batchPerTick, splitIntoChunks } from '../base/batching.ts'
import type { Environment } from '../base/environment.ts'
import type { Metrics } from '../observability/metrics.ts'
import type { DocumentStore } from '../ports/store.ts'
import type { AbsenceVerifier } from './absence-verifier.ts'
import { toDisplayJson } from './display-json.ts'
import { LocalCache, type LocalCacheEntry } from './local-cache.ts'
import {
  ABSENT_ENTRY,
  decodeCacheEntry,
  encodeCacheEntry,
  type SerializedDocument,
} from './serialized-document.ts'
import { getCacheKey, parseCacheKey, type SharedCache } from './shared-cache.ts'

/** Keeps each command far below MongoDB's 16 MiB limit, however many requests share a batch. */
const MAX_KEYS_PER_QUERY = 500
/** How long the shared cache may still hold a value that was replaced while it was unavailable. */
const MAX_INVALIDATION_DELAY_MS = 3000

/** Another process may have filled the cache, so a cached output may have served any write that the primary has. */
export const getUncachedConsistency = ({ cache }: Output) => (cache ? 'current-secondary' : 'secondary')

export interface ReadPathDependencies {
  readonly env: Environment
  readonly views: readonly View[]
  readonly store: DocumentStore
  readonly sharedCache: SharedCache
  readonly metrics: Pick<Metrics, 'reads'>
}

/** Sets `document` on the entries that it can load. */
type BatchLoader = (entries: readonly LocalCacheEntry[]) => Promise<void>

/**
 * Loads documents by key from the local cache, then the shared cache, then the store.
 * Requests that arrive in the same tick share each round trip.
 */
export class DocumentLoader {
  readonly #dependencies: ReadPathDependencies
  /** By output name. An output with `cache: false` has none. */
  readonly #localCaches = new Map<string, LocalCache>()
  readonly #sharedCacheLoader: BatchLoader
  readonly #storeLoaders = new Map<Output, BatchLoader>()
  readonly #absenceVerifier: AbsenceVerifier
  /** Until then, the shared cache may be older than a value that was served while bypassing it. */
  #skipSharedCacheUntilMs = 0

  constructor(dependencies: ReadPathDependencies, absenceVerifier: AbsenceVerifier) {
    const { env, views, sharedCache } = dependencies
    this.#dependencies = dependencies
    this.#absenceVerifier = absenceVerifier
    this.#sharedCacheLoader = batchPerTick(env, (entries) => this.#loadFromSharedCache(entries))
    for (const view of views) {
      for (const output of view.outputs) {
        if (output.cache) this.#localCaches.set(output.name, new LocalCache())
        const loadInChunks: BatchLoader = async (entries) => {
          const chunks = splitIntoChunks(entries, MAX_KEYS_PER_QUERY)
          await Promise.all(chunks.map((chunk) => this.#loadFromStore(view, output, chunk)))
        }
        this.#storeLoaders.set(output, batchPerTick(env, loadInChunks))
      }
    }
    sharedCache.onInvalidation((cacheKeys) => this.#evictLocalEntries(cacheKeys))
  }

  /**
   * Returns the document of `keys[k]` in `outputs[o]` at index `k * outputs.length + o`,
   * or null there if it is not live.
   */
  async loadDocuments(
    outputs: readonly Output[],
    keys: readonly Key[],
  ): Promise<(SerializedDocument | null)[]> {
    const { env, metrics } = this.#dependencies
    const nowMs = env.now()
    const cachedEntries = outputs.map(({ name }) => this.#localCaches.get(name)?.getEntries(nowMs))
    const entries: LocalCacheEntry[] = []
    const misses: LocalCacheEntry[] = []
    const pendingLoads = new Set<Promise<void>>()
    for (const key of keys) {
      for (let index = 0; index < outputs.length; index++) {
        let entry = cachedEntries[index]?.get(key)
        if (!entry) {
          entry = { output: outputs[index] as Output, key, pendingLoad: undefined, document: undefined }
          cachedEntries[index]?.set(key, entry)
          misses.push(entry)
        } else if (entry.pendingLoad) pendingLoads.add(entry.pendingLoad)
        entries.push(entry)
      }
    }
    metrics.reads.process += entries.length - misses.length
    if (misses.length > 0) {
      const pendingLoad = this.#loadMisses(misses).finally(() => {
        for (const entry of misses) this.#localCaches.get(entry.output.name)?.finishLoad(entry)
      })
      for (const entry of misses) entry.pendingLoad = pendingLoad
      pendingLoads.add(pendingLoad)
    }
    if (pendingLoads.size > 0) await Promise.all(pendingLoads)
    return entries.map(({ document }) => document ?? null)
  }

  async #loadMisses(entries: readonly LocalCacheEntry[]): Promise<void> {
    const { metrics, sharedCache } = this.#dependencies
    const cacheable = entries.filter(({ output }) => output.cache)
    if (cacheable.length > 0 && sharedCache.epoch !== undefined) await this.#sharedCacheLoader(cacheable)
    const remaining = entries.filter(({ document }) => document === undefined)
    metrics.reads.cache += entries.length - remaining.length
    metrics.reads.store += remaining.length
    if (remaining.length === 0) return
    const byOutput = Map.groupBy(remaining, ({ output }) => output)
    await Promise.all(
      [...byOutput].map(([output, group]) => (this.#storeLoaders.get(output) as BatchLoader)(group)),
    )
  }

  async #loadFromSharedCache(entries: readonly LocalCacheEntry[]): Promise<void> {
    const { env, sharedCache } = this.#dependencies
    const { epoch } = sharedCache
    if (epoch === undefined || env.now() < this.#skipSharedCacheUntilMs) return
    const response = await sharedCache.tryCall((cache) => cache.getEntries(epoch, entries.map(toCacheKey)))
    for (const [index, entry] of entries.entries()) {
      const bytes = response?.result[index]
      if (bytes) entry.document = decodeCacheEntry(entry.key, bytes)
    }
  }

  /** Acquires the lease before reading: a write that the read misses deletes the lease and prevents the fill. */
  async #loadFromStore(view: View, output: Output, entries: readonly LocalCacheEntry[]): Promise<void> {
    const { env, store, sharedCache } = this.#dependencies
    const { epoch } = sharedCache
    const leaseId = env.generateId()
    const hasLease =
      epoch !== undefined &&
      output.cache &&
      (await sharedCache.tryCall((cache) => cache.acquireLeases(epoch, entries.map(toCacheKey), leaseId)))
    // A secondary, or a deposed primary, may lack a write whose invalidation has already run.
    const primaryConfirmation = hasLease && store.confirmPrimary(output).catch(() => false)
    const storedDocuments = await store.getCollection(view, output).readDocuments(
      entries.map(({ key }) => key),
      hasLease ? 'majority' : getUncachedConsistency(output),
    )
    if (output.cache && !hasLease) this.#skipSharedCacheUntilMs = env.now() + MAX_INVALIDATION_DELAY_MS
    if (entries.some(({ key }) => !storedDocuments.has(key)))
      await this.#absenceVerifier.assertComplete(view, output)
    const sharedEntries = entries.map((entry) => {
      const stored = storedDocuments.get(entry.key)
      const bytes = stored?.stamp?.live ? encodeCacheEntry(toDisplayJson(stored.fields)) : ABSENT_ENTRY
      entry.document = decodeCacheEntry(entry.key, bytes)
      return { name: toCacheKey(entry), bytes, ttlMs: output.cache ? output.cache.ttlMs : 0 }
    })
    if (!primaryConfirmation) return
    void primaryConfirmation.then((isConfirmed) => {
      if (isConfirmed) void sharedCache.tryCall((cache) => cache.fillEntries(epoch, sharedEntries, leaseId))
    })
  }

  #evictLocalEntries(cacheKeys: readonly string[]): void {
    for (const { outputName, key } of cacheKeys.map(parseCacheKey))
      this.#localCaches.get(outputName)?.delete(key)
  }
}

const toCacheKey = ({ output, key }: LocalCacheEntry) => getCacheKey(output, key)
