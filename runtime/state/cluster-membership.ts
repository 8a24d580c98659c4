import type { Key } from '../../actors/core/key.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import { getPartition } from '../base/partitioning.ts'
import { hasWriterRole, type Role } from '../base/roles.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { MemberRecord } from '../ports/records.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'

const HEARTBEAT_INTERVAL_MS = 1000
export const MEMBER_TTL_MS = 10_000

interface Dependencies {
  readonly env: Environment
  readonly supervisor: TaskSupervisor
  readonly records: RecordCollection<MemberRecord>
  readonly views: readonly View[]
  readonly roles: readonly Role[]
  /** Assumed until some host reports the actual count. */
  readonly defaultPartitionCount: number
}

/** The processes of the cluster and the partitions that they own, discovered through heartbeats in the store. */
export class ClusterMembership {
  readonly #dependencies: Dependencies
  #self: MemberRecord
  #aliveMembers: MemberRecord[] = []
  #ownerByPartition = new Map<number, MemberRecord>()
  #partitionCount = 1
  /** Aborted to send the next heartbeat at once. */
  #heartbeatDelay = new AbortController()

  constructor(dependencies: Dependencies) {
    const { env, views, roles } = dependencies
    const definitions = Object.fromEntries(views.map((view) => [view.name, view.definitionId]))
    const noClaim = { partitions: [], partitionCount: 0, claimedAtMs: 0, seenAtMs: 0 }
    this.#dependencies = dependencies
    this.#self = { id: env.generateId(), address: '', roles, definitions, ...noClaim }
  }

  get self(): MemberRecord {
    return this.#self
  }

  /** As of this process's last heartbeat. */
  get aliveMembers(): readonly MemberRecord[] {
    return this.#aliveMembers
  }

  isAlive(member: MemberRecord): boolean {
    return this.#dependencies.env.now() - member.seenAtMs < MEMBER_TTL_MS
  }

  /** Includes dead members until they are removed, because their writes may still require a full load. */
  listMembers(): Promise<MemberRecord[]> {
    return this.#dependencies.records.find()
  }

  /** Skips any member that has sent a heartbeat since it was listed. */
  async removeMembers(members: readonly MemberRecord[]): Promise<void> {
    await this.#dependencies.records.remove(members.map(({ id, seenAtMs }) => ({ id, seenAtMs })))
  }

  async listDeployedDefinitions(viewName: string): Promise<Set<string | undefined>> {
    return getDeployedDefinitions(await this.listMembers(), viewName)
  }

  getPartition(key: Key): number {
    return getPartition(key, this.#partitionCount)
  }

  getOwner(partition: number): MemberRecord | undefined {
    return this.#ownerByPartition.get(partition)
  }

  /** Call it before writing any document, so that every definition that writes is known to the cluster. */
  async join(address: string): Promise<void> {
    this.#self = { ...this.#self, address }
    await this.#sendHeartbeat()
  }

  claimPartitions(partitions: readonly number[], partitionCount: number): void {
    this.#self = { ...this.#self, partitions, partitionCount, claimedAtMs: this.#dependencies.env.now() }
    this.#heartbeatDelay.abort()
  }

  /** Sends heartbeats until `signal` aborts, and then marks this member as dead. */
  async run(signal: AbortSignal): Promise<void> {
    const { env, supervisor, records } = this.#dependencies
    signal.addEventListener('abort', () => this.#heartbeatDelay.abort())
    await supervisor.runPeriodically('membership', 0, signal, async () => {
      this.#heartbeatDelay = new AbortController()
      await this.#sendHeartbeat()
      await env.sleep(HEARTBEAT_INTERVAL_MS, this.#heartbeatDelay.signal)
    })
    await records.update({ id: this.#self.id }, { seenAtMs: 0 }).catch(() => {})
  }

  async #sendHeartbeat(): Promise<void> {
    const { env, records, defaultPartitionCount } = this.#dependencies
    const { id, ...self } = this.#self
    await records.upsert([{ id, set: { ...self, seenAtMs: env.now() } }])
    this.#aliveMembers = (await this.listMembers()).filter((member) => this.isAlive(member))
    const hosts = this.#aliveMembers
      .filter(({ partitionCount }) => partitionCount > 0)
      .sort((a, b) => a.claimedAtMs - b.claimedAtMs)
    this.#ownerByPartition = new Map(
      hosts.flatMap((host) => host.partitions.map((partition) => [partition, host])),
    )
    this.#partitionCount = hosts.at(-1)?.partitionCount ?? defaultPartitionCount
  }
}

/** The definitions of a view among the members that write. `undefined` stands for a member without the view. */
export function getDeployedDefinitions(
  members: readonly MemberRecord[],
  viewName: string,
): Set<string | undefined> {
  const writers = members.filter(({ roles }) => hasWriterRole(roles))
  return new Set(writers.map(({ definitions }) => definitions[viewName]))
}
