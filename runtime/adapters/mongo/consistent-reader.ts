import { setTimeout } from 'node:timers/promises'
import {
  type Collection,
  type FindOptions,
  MinKey,
  type MongoClient,
  ReadPreference,
  ServerType,
  type Timestamp,
} from 'mongodb'
import type { ReadConsistency } from '../../ports/sentinel.ts'
import { SharedProbe } from './shared-probe.ts'

/** How long a read waits for a secondary to respond, which includes catching up. */
const SECONDARY_TIMEOUT_MS = 500
/** How long reads use the primary after a secondary has failed. */
const SECONDARY_COOLDOWN_MS = 5000
/** The age at which the cluster time is refreshed. It bounds staleness. */
const CLUSTER_TIME_TTL_MS = 1000
/** The bound while the primary does not respond. It keeps secondaries serving through an election. */
const MAX_CLUSTER_TIME_AGE_MS = 15_000
/** How long a primary that reached a majority is trusted. MongoDB elects another after 10 seconds by default. */
const PRIMARY_LEASE_MS = 3000
const PRIMARY_LEASE_RENEWAL_MS = 1000

const MAJORITY: FindOptions = { readConcern: 'majority', maxTimeMS: 30_000 }
const LINEARIZABLE: FindOptions = { readConcern: 'linearizable', maxTimeMS: 5000 }
const SECONDARY: FindOptions = {
  readConcern: 'majority',
  // 90 is the minimum `maxStalenessSeconds` that MongoDB accepts.
  readPreference: new ReadPreference('secondaryPreferred', undefined, { maxStalenessSeconds: 90 }),
  maxTimeMS: SECONDARY_TIMEOUT_MS,
}

type Read<T> = (options: FindOptions) => Promise<T>

/** The clients whose deployment is a replica set with no secondary at present. */
const clientsWithoutSecondaries = new WeakSet<MongoClient>()

export function trackSecondaries(client: MongoClient): void {
  client.on('topologyDescriptionChanged', ({ newDescription: { servers } }) => {
    const hasSecondary = servers
      .values()
      .some(({ type }) => type === ServerType.RSSecondary || type === ServerType.Mongos)
    clientsWithoutSecondaries[hasSecondary ? 'delete' : 'add'](client)
  })
}

/**
 * Runs the reads of one collection at a `ReadConsistency`. A read from a secondary carries the newest cluster time
 * that an earlier read returned, as `afterClusterTime`, and moves to the primary if the secondary is behind or slow.
 */
export class ConsistentReader {
  readonly #documents: Collection
  #clusterTime: Timestamp | undefined
  readonly #clusterTimeProbe = new SharedProbe(() => this.#readNothing(MAJORITY))
  readonly #primaryProbe = new SharedProbe(() => this.#readNothing(LINEARIZABLE))
  #avoidSecondariesUntilMs = 0

  constructor(documents: Collection) {
    this.#documents = documents
  }

  async read<T>(consistency: ReadConsistency, read: Read<T>): Promise<T> {
    if (consistency === 'primary') return read({})
    if (consistency === 'linearizable') return this.#readInSession(read, LINEARIZABLE, undefined)
    const prefersSecondary =
      consistency !== 'majority' &&
      !clientsWithoutSecondaries.has(this.#documents.db.client) &&
      performance.now() >= this.#avoidSecondariesUntilMs
    if (prefersSecondary && (await this.#ensureRecentClusterTime(consistency === 'current-secondary'))) {
      const response = await tryWithinTimeout(this.#readInSession(read, SECONDARY, this.#clusterTime))
      if (response) return response.result
      this.#avoidSecondariesUntilMs = performance.now() + SECONDARY_COOLDOWN_MS
    }
    return this.#readInSession(read, MAJORITY, this.#clusterTime)
  }

  /** A linearizable read is too slow for every request, so one serves as a lease. */
  async confirmPrimary(): Promise<boolean> {
    const nowMs = performance.now()
    const hasLease = () => this.#primaryProbe.hasSucceededSince(nowMs - PRIMARY_LEASE_MS)
    const renewal = this.#primaryProbe
      .runUnlessSucceededSince(nowMs - PRIMARY_LEASE_RENEWAL_MS)
      .catch(() => {})
    if (!hasLease()) await renewal
    return hasLease()
  }

  /** Returns false if the cluster time is too old, and the primary did not provide a newer one in time. */
  async #ensureRecentClusterTime(mustBeCurrent: boolean): Promise<boolean> {
    const [nowMs, probe] = [performance.now(), this.#clusterTimeProbe]
    const [ttlMs, maxAgeMs] = mustBeCurrent ? [0, 0] : [CLUSTER_TIME_TTL_MS, MAX_CLUSTER_TIME_AGE_MS]
    if (!probe.hasSucceededSince(nowMs - ttlMs))
      await tryWithinTimeout(probe.runUnlessSucceededSince(nowMs - ttlMs))
    return probe.hasSucceededSince(nowMs - maxAgeMs)
  }

  /** As a range, the query reaches the primary of every shard, which a `ping` does not. */
  #readNothing(options: FindOptions): Promise<unknown> {
    const filter = { _id: { $lte: new MinKey() } } as object
    const read: Read<unknown> = (options) =>
      this.#documents.find(filter, { ...options, hint: '_id_' }).toArray()
    return this.#readInSession(read, options, undefined)
  }

  async #readInSession<T>(read: Read<T>, options: FindOptions, after: Timestamp | undefined): Promise<T> {
    await using session = this.#documents.db.client.startSession({ causalConsistency: true })
    if (after) session.advanceOperationTime(after)
    const result = await read({ ...options, session })
    const { operationTime } = session
    if (operationTime && !this.#clusterTime?.greaterThan(operationTime)) this.#clusterTime = operationTime
    return result
  }
}

/** Resolves to undefined if `operation` fails or is slow. `maxTimeMS` alone does not cover a paused server. */
async function tryWithinTimeout<T>(operation: Promise<T>): Promise<{ result: T } | undefined> {
  const finished = new AbortController()
  const timeout = setTimeout(SECONDARY_TIMEOUT_MS, undefined, { signal: finished.signal })
  return Promise.race([operation.then((result) => ({ result })), timeout])
    .catch(() => undefined)
    .finally(() => finished.abort(null))
}
