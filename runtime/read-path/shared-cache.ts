import type { Key } from '../../actors/core/key.ts'
import type { Output } from '../../actors/view/output.ts'
import type { Environment } from '../base/environment.ts'
import { withTimeout } from '../base/timeout.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'
import type { Cache } from '../ports/cache.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { CacheEpochRecord } from '../ports/records.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'

const CALL_TIMEOUT_MS = 1000
const POLL_INTERVAL_MS = 1000
/** A reader that has not confirmed the epoch for this long may have missed a newer one. */
const EPOCH_TTL_MS = 3000
const EPOCH_RECORD_ID = 'epoch'

export const getCacheKey = (output: Output, key: Key) => `${output.name}/${key}`

export function parseCacheKey(cacheKey: string): { outputName: string; key: Key } {
  const separatorIndex = cacheKey.indexOf('/')
  return { outputName: cacheKey.slice(0, separatorIndex), key: cacheKey.slice(separatorIndex + 1) }
}

type InvalidationListener = (cacheKeys: readonly string[]) => void

interface Dependencies {
  readonly env: Environment
  readonly cache: Cache
  readonly epochRecords: RecordCollection<CacheEpochRecord>
  readonly health: HealthRegistry
  readonly supervisor: TaskSupervisor
}

/**
 * The cache that all processes share, behind a circuit breaker. A writer that cannot delete an entry starts
 * a new epoch in the store instead, which invalidates every entry as soon as the readers see it.
 */
export class SharedCache {
  readonly #dependencies: Dependencies
  readonly #listeners: InvalidationListener[] = []
  #confirmed = { epoch: '', expiresAtMs: 0 }
  /** Set by a failure and cleared by a probe, so that only the first calls wait for an unresponsive cache. */
  #isDown = false

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Undefined while readers must bypass the cache. */
  get epoch(): string | undefined {
    return !this.#isDown && this.#dependencies.env.now() < this.#confirmed.expiresAtMs
      ? this.#confirmed.epoch
      : undefined
  }

  /** `listener` is called for invalidations by this process and by others. */
  onInvalidation(listener: InvalidationListener): void {
    this.#listeners.push(listener)
  }

  /** Resolves to undefined, and never rejects, if the cache is down or slow. */
  async tryCall<T>(call: (cache: Cache) => Promise<T>): Promise<{ result: T } | undefined> {
    if (this.#isDown) return undefined
    try {
      return { result: await this.#callWithTimeout(call) }
    } catch (error) {
      this.#isDown = true
      this.#dependencies.health.reportFailure('cache', error)
      return undefined
    }
  }

  /** Call it after the write and before the acknowledgement. Rejects only if the store is down too. */
  async invalidate(cacheKeys: readonly string[]): Promise<void> {
    if (cacheKeys.length === 0) return
    if (!(await this.tryCall((cache) => cache.deleteEntries(cacheKeys)))) await this.invalidateAll()
    this.#notifyListeners(cacheKeys)
  }

  /** Starts a new epoch. */
  async invalidateAll(): Promise<void> {
    const { env, epochRecords } = this.#dependencies
    const [epoch, expiresAtMs] = [env.generateId(), env.now() + EPOCH_TTL_MS]
    await epochRecords.upsert([{ id: EPOCH_RECORD_ID, set: { epoch } }])
    this.#confirmed = { epoch, expiresAtMs }
  }

  /** Probes the cache while it is down. With `isReader`, also follows invalidations and the epoch. */
  async run({ isReader }: { isReader: boolean }, signal: AbortSignal): Promise<void> {
    const { cache, supervisor } = this.#dependencies
    if (isReader) cache.subscribe((cacheKeys) => this.#notifyListeners(cacheKeys), signal)
    await Promise.all([
      supervisor.runPeriodically('cache', POLL_INTERVAL_MS, signal, () => this.#probeIfDown()),
      isReader &&
        supervisor.runPeriodically('cache epoch', POLL_INTERVAL_MS, signal, () => this.#confirmEpoch()),
    ])
  }

  async #probeIfDown(): Promise<void> {
    if (!this.#isDown) return
    await this.#callWithTimeout((cache) => cache.ping())
    this.#isDown = false
  }

  async #confirmEpoch(): Promise<void> {
    const { env, epochRecords } = this.#dependencies
    const [previous, expiresAtMs] = [this.#confirmed, env.now() + EPOCH_TTL_MS]
    const [record] = await epochRecords.find({ id: EPOCH_RECORD_ID })
    if (!record) await this.invalidateAll()
    // If this process started an epoch during the read, the record may be older than that epoch.
    else if (this.#confirmed === previous) this.#confirmed = { epoch: record.epoch, expiresAtMs }
  }

  #callWithTimeout<T>(call: (cache: Cache) => Promise<T>): Promise<T> {
    return withTimeout(this.#dependencies.env, CALL_TIMEOUT_MS, 'Cache request', () =>
      call(this.#dependencies.cache),
    )
  }

  #notifyListeners(cacheKeys: readonly string[]): void {
    for (const listener of this.#listeners) listener(cacheKeys)
  }
}
