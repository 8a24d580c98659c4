import { getErrorMessage } from '../../actors/core/error.ts'
import { parseKey } from '../../actors/core/key.ts'
import type { ActorSystems } from '../actor-system/actor-system.ts'
import type { Host } from '../actor-system/host.ts'
import type { Environment } from '../base/environment.ts'
import { withTimeout } from '../base/timeout.ts'
import { decodeSignals, getHostsGroup } from '../messaging/signal-codec.ts'
import type { Broker, ConsumedMessage, PartitionOffsets } from '../ports/broker.ts'
import type { HostBacklog, Peers, PendingKey } from '../ports/peers.ts'
import type { MemberRecord } from '../ports/records.ts'
import type { ClusterMembership } from '../state/cluster-membership.ts'
import { getSignalsTopic } from '../state/stream-ids.ts'

const BROKER_TIMEOUT_MS = 10_000

interface Dependencies {
  readonly env: Environment
  readonly broker: Broker
  readonly peers: Peers
  readonly membership: ClusterMembership
  readonly host: Host
  readonly actorSystems: ActorSystems
  readonly namespace: string
}

/** Reports the signals that the hosts have not finished. What cannot be read becomes a warning. */
export class BacklogInspector {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Every host with its partitions, and their lag in records. */
  async listHosts() {
    const { membership } = this.#dependencies
    const warnings: string[] = []
    const offsets = await this.#getOffsets().catch((error) => void warnings.push(getErrorMessage(error)))
    const lagByPartition = new Map(
      offsets?.map(({ partition, low, high, committed }) => [partition, high - (committed ?? low)]),
    )
    const sumLag = (partitions: readonly number[]) =>
      offsets ? partitions.reduce((sum, partition) => sum + (lagByPartition.get(partition) ?? 0), 0) : null

    const hosts = this.#getHosts().map(({ id, address, roles, definitions, partitions: claimed }) => {
      const partitions = claimed.filter((partition) => membership.getOwner(partition)?.id === id)
      return { id, address, roles, definitions, partitions, lag: sumLag(partitions) }
    })
    const allPartitions = [...lagByPartition.keys()]
    const unowned = allPartitions.filter((partition) => !membership.getOwner(partition))
    return { hosts, unowned, lag: sumLag(allPartitions), warnings }
  }

  /** The keys that have waited longest, in an actor's mailbox or in Kafka. */
  async listLateKeys(limit: number): Promise<{ late: PendingKey[]; warnings: string[] }> {
    const { peers, membership } = this.#dependencies
    const warnings: string[] = []
    const addWarning = (error: unknown) => {
      warnings.push(getErrorMessage(error))
      return []
    }
    const otherHosts = this.#getHosts().filter(({ id }) => id !== membership.self.id)
    const backlogs = [
      this.getLocalBacklog(limit),
      ...(await Promise.all(
        otherHosts.map(({ address }) => peers.getBacklog(address, limit).catch(addWarning)),
      )),
    ].flat()
    const deliveredOffsets = new Map(backlogs.flatMap(({ reached }) => reached))
    const undelivered = await this.#peekUndeliveredKeys(deliveredOffsets, limit).catch(addWarning)
    return {
      late: selectOldest([...backlogs.flatMap(({ waiting }) => waiting), ...undelivered], limit),
      warnings,
    }
  }

  getLocalBacklog(limit: number): HostBacklog {
    const { host, actorSystems } = this.#dependencies
    const pendingKeys = [...actorSystems.values()].flatMap(({ view, activeActors }) =>
      [...activeActors.values()].flatMap(({ key, inFlightMailbox, mailbox }): PendingKey[] => {
        const oldest = [inFlightMailbox, mailbox].find(
          (candidate) => candidate && candidate.priorityMessage.lane !== 'backfill',
        )
        return oldest ? [{ view: view.name, key, sinceMs: oldest.sinceMs, where: 'actor' }] : []
      }),
    )
    return {
      waiting: selectOldest(pendingKeys, limit),
      reached: [...(host.session?.offsets.deliveredOffsets ?? [])],
    }
  }

  #getHosts(): MemberRecord[] {
    return this.#dependencies.membership.aliveMembers.filter(({ roles }) => roles.includes('host'))
  }

  #getOffsets(): Promise<PartitionOffsets[]> {
    const { env, broker, namespace } = this.#dependencies
    return withTimeout(env, BROKER_TIMEOUT_MS, 'Kafka offset request', () =>
      broker.getOffsets(getSignalsTopic(namespace), getHostsGroup(namespace)),
    )
  }

  async #peekUndeliveredKeys(
    deliveredOffsets: ReadonlyMap<number, number>,
    limit: number,
  ): Promise<PendingKey[]> {
    const { env, broker, namespace } = this.#dependencies
    const startOffsets = new Map<number, number>()
    for (const { partition, low, high, committed = low } of await this.#getOffsets()) {
      const offset = Math.max(low, deliveredOffsets.get(partition) ?? committed)
      if (offset < high) startOffsets.set(partition, offset)
    }
    const messages = await withTimeout(env, BROKER_TIMEOUT_MS, 'Kafka fetch', () =>
      broker.peek(getSignalsTopic(namespace), startOffsets, limit),
    )
    return [...messages.values()].flat().flatMap((message) => this.#decodePendingKeys(message))
  }

  #decodePendingKeys({ value }: ConsumedMessage): PendingKey[] {
    try {
      const { view, keys, at } = decodeSignals(value)
      const keyType = this.#dependencies.actorSystems.get(view)?.view.keyType
      return keyType
        ? keys.map((key) => ({ view, key: parseKey(keyType, key), sinceMs: at, where: 'kafka' }))
        : []
    } catch {
      // Its host will move it to the dead-letter topic.
      return []
    }
  }
}

/** Returns each key once. */
function selectOldest(pendingKeys: PendingKey[], limit: number): PendingKey[] {
  const oldestById = new Map<string, PendingKey>()
  for (const pending of pendingKeys.sort((a, b) => a.sinceMs - b.sinceMs)) {
    if (oldestById.size === limit) break
    oldestById.getOrInsert(`${pending.view}/${pending.key}`, pending)
  }
  return [...oldestById.values()]
}
