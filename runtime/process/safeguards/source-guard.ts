import { ThorError } from '../../../actors/core/error.ts'
import type { DatabaseSource } from '../../../actors/view/source.ts'
import type { Environment } from '../../base/environment.ts'
import { hasWriterRole } from '../../base/roles.ts'
import { pollUntil } from '../../base/timeout.ts'
import {
  describeMismatch,
  type SourceIdentity,
  type SourceRecord,
  type SourceServer,
  type SourceVerifier,
} from '../../ports/identity.ts'
import type { RecordCollection } from '../../ports/record-collections.ts'
import type { CheckpointStore } from '../../state/checkpoint-store.ts'
import { type ClusterMembership, MEMBER_TTL_MS } from '../../state/cluster-membership.ts'
import { getSourceStreamId } from '../../state/stream-ids.ts'

const POLL_INTERVAL_MS = 250
/** A process resumes its heartbeats within this long after an outage of the store. */
const HEARTBEAT_RECOVERY_MS = 3000

interface Dependencies {
  readonly env: Environment
  readonly membership: ClusterMembership
  readonly checkpoints: CheckpointStore
  readonly records: RecordCollection<SourceRecord>
}

/** What a starting process found at a source's URL. */
export interface SourceInspection {
  readonly server: SourceServer
  readonly record: SourceRecord | undefined
  /** Why it is not the database that the stored documents were built from. */
  readonly mismatch: string | undefined
}

/** Keeps every process of a cluster on the same server of one source. */
export class SourceGuard {
  readonly source: DatabaseSource
  readonly verifier: SourceVerifier
  readonly #dependencies: Dependencies
  #lastInstance: string | undefined

  constructor(source: DatabaseSource, verifier: SourceVerifier, dependencies: Dependencies) {
    this.source = source
    this.verifier = verifier
    this.#dependencies = dependencies
  }

  /** Rejects if the URL leads to a standby, or to a new source while the cluster runs. It writes nothing. */
  async inspect(): Promise<SourceInspection> {
    const first = await this.#compare()
    const isSameServer = !first.mismatch && (first.record ?? first.server).instance === first.server.instance
    if (isSameServer || !(await this.#hasRunningWriters())) return first
    const { server, record, mismatch } = await this.#compareWithRunningCluster(first)
    if (!mismatch) return { server, record, mismatch }
    throw new ThorError(
      'unsafe-source',
      `The database at ${this.verifier.variable} is not the one that the running cluster uses as source "${this.source.name}": ${mismatch}. Correct the URL. To move the source, stop every router, host and worker first.`,
    )
  }

  /** For a command that reads the cluster's documents without joining it. */
  async requireRecordedIdentity(): Promise<void> {
    const { mismatch } = await this.inspect()
    if (!mismatch) return
    throw new ThorError(
      'unsafe-source',
      `The database at ${this.verifier.variable} is not this cluster's source "${this.source.name}": ${mismatch}. Correct the URL.`,
    )
  }

  /** Records the inspected server as the source. A new source causes a full load. */
  async adopt({ server, record, mismatch }: SourceInspection): Promise<void> {
    const { env, checkpoints, records } = this.#dependencies
    const { address, variable } = this.verifier
    const id = this.source.name
    // The epoch comes first, or a crash in between would skip the load.
    if (mismatch) {
      env.log.warn({ source: id }, `Adopting the database at ${variable} as a new source: ${mismatch}.`)
      await checkpoints.startEpoch(getSourceStreamId(this.source), `The source moved: ${mismatch}.`)
    }
    const retained = mismatch ? undefined : record
    const fields = {
      identity: { ...retained?.identity, ...server.identity },
      instance: server.instance,
      addresses: [...new Set([...(retained?.addresses ?? []), address])],
      seenAtMs: env.now(),
    }
    await records.upsert([record ? { id, set: fields } : { id, set: {}, initial: fields }])
    this.#lastInstance = server.instance
    // Of two processes that start a cluster at once, the second finds the first one's record here.
    await this.monitor()
  }

  /** Follows a restart or a failover, and rejects with a `ThorError` if this process is on the wrong server. */
  async monitor(): Promise<void> {
    const { env, records } = this.#dependencies
    const { verifier } = this
    const id = this.source.name
    const record = await this.#readRecord()
    if (record) verifier.requireIdentity(record.identity)
    let server = await verifier.readServer()
    if (record && server.instance === this.#lastInstance && this.#isOtherServerInUse(server, record))
      server = await this.#leaveOldPrimary()
    await this.#recordStaleReads(record)
    const seenAtMs = env.now()
    if (record)
      await records.update({ id, instance: record.instance }, { instance: server.instance, seenAtMs })
    else
      await records.upsert([{ id, set: {}, initial: { ...server, addresses: [verifier.address], seenAtMs } }])
    this.#lastInstance = server.instance
  }

  /** Another process has reached a new server, while the previous one still answers this process. */
  async #leaveOldPrimary(): Promise<SourceServer> {
    const { env, records } = this.#dependencies
    const { source, verifier } = this
    verifier.hasUsedOldPrimary = true
    verifier.reconnect()
    const server = await verifier.readServer()
    if (server.instance !== this.#lastInstance) return server
    await records.update({ id: source.name }, { oldPrimaryUsedAtMs: env.now() })
    throw new ThorError(
      'unsafe-source',
      `Source "${source.name}" has two primaries: ${verifier.variable} leads to another server in this process than in others. Stop the old primary.`,
    )
  }

  /** Records a gap once this process has left an old primary, or another one was stopped before it could. */
  async #recordStaleReads(record: SourceRecord | undefined): Promise<void> {
    const { env, records, checkpoints } = this.#dependencies
    const id = this.source.name
    const oldPrimaryUsedAtMs = record?.oldPrimaryUsedAtMs
    const hasExpired = oldPrimaryUsedAtMs && env.now() - oldPrimaryUsedAtMs >= MEMBER_TTL_MS
    if (!this.verifier.hasUsedOldPrimary && !hasExpired) return
    const cause = `A process read source "${id}" from its old primary after a failover.`
    await checkpoints.recordGap(getSourceStreamId(this.source), cause)
    this.verifier.hasUsedOldPrimary = false
    if (oldPrimaryUsedAtMs) await records.update({ id, oldPrimaryUsedAtMs }, { oldPrimaryUsedAtMs: null })
  }

  async #compare(): Promise<SourceInspection> {
    const { verifier } = this
    const server = await verifier.readServer()
    verifier.requireIdentity(server.identity)
    const record = await this.#readRecord()
    // Behind a known address, another instance is the source after a restart or a failover.
    const isCopy =
      record && record.instance !== server.instance && !record.addresses.includes(verifier.address)
    const mismatch =
      describeMismatch(server.identity, record?.identity ?? (await this.#readCheckpointIdentity())) ??
      (isCopy ? this.#describeCopy(record) : undefined)
    return { server, record, mismatch }
  }

  /** After a restart or a failover, the running processes either record the same server or reach none. */
  async #compareWithRunningCluster(first: SourceInspection): Promise<SourceInspection> {
    const { env } = this.#dependencies
    let latest = first
    const options = { deadlineMs: env.now() + MEMBER_TTL_MS, intervalMs: POLL_INTERVAL_MS }
    const isDecided = await pollUntil(env, options, async () => {
      latest = await this.#compare()
      const { server, record } = latest
      if (!record || describeMismatch(server.identity, record.identity)) return true
      return !this.#isOtherServerInUse(server, record)
    })
    const { record } = latest
    // A record from a clock that is ahead looks fresh, so only a renewal proves that its server is in use.
    if (isDecided || !record || record.seenAtMs === first.record?.seenAtMs) return latest
    return { ...latest, mismatch: this.#describeCopy(record) }
  }

  #describeCopy({ addresses }: SourceRecord): string {
    return `the server at ${this.verifier.address} is a physical copy of the one at ${addresses.join(' or ')}`
  }

  #isOtherServerInUse({ instance }: SourceServer, record: SourceRecord): boolean {
    return record.instance !== instance && this.#dependencies.env.now() - record.seenAtMs < MEMBER_TTL_MS
  }

  async #hasRunningWriters(): Promise<boolean> {
    const { env, membership } = this.#dependencies
    const listWriters = async () =>
      (await membership.listMembers()).filter(({ roles }) => hasWriterRole(roles))
    const writers = await listWriters()
    if (writers.some((member) => membership.isAlive(member))) return true
    if (writers.every(({ seenAtMs }) => seenAtMs === 0)) return false
    // These did not leave the cluster, so they may only have been unable to reach the store.
    await env.sleep(HEARTBEAT_RECOVERY_MS)
    return (await listWriters()).some((member) => membership.isAlive(member))
  }

  async #readRecord(): Promise<SourceRecord | undefined> {
    const [record] = await this.#dependencies.records.find({ id: this.source.name })
    return record
  }

  /** A cluster that has no record yet may still have a checkpoint. */
  async #readCheckpointIdentity(): Promise<SourceIdentity> {
    const positions = await this.#dependencies.checkpoints.getPositions(getSourceStreamId(this.source))
    return this.verifier.parseCoverage(positions.get('coverage') ?? '') ?? {}
  }
}
