import { AsyncCondition } from '../../base/async-condition.ts'
import type { Environment } from '../../base/environment.ts'
import { assignSticky } from '../../base/partitioning.ts'
import type {
  Assignment,
  AssignmentHandler,
  Broker,
  ConsumedMessage,
  PartitionOffsets,
  ProducerMessage,
} from '../../ports/broker.ts'

interface PartitionLog {
  /** The offset of the first element of `messages`. */
  low: number
  readonly messages: ConsumedMessage[]
}

interface ConsumerGroup {
  readonly committedOffsets: Map<number, number>
  readonly memberIds: Set<string>
  /** Partitions by member id. Replaced on every rebalance. */
  assignment: Map<string, number[]>
}

interface Topic {
  readonly logs: PartitionLog[]
  readonly groups: Map<string, ConsumerGroup>
}

/** An in-memory broker. A message is retained until every group of its topic has committed past it. */
export class MemoryBroker implements Broker {
  readonly #env: Environment
  readonly #topics = new Map<string, Topic>()
  readonly #stateChanged = new AsyncCondition()

  constructor(env: Environment) {
    this.#env = env
  }

  async ensureTopic(name: string, partitionCount: number): Promise<number> {
    if (!this.#topics.has(name)) {
      this.#topics.set(name, {
        logs: Array.from({ length: partitionCount }, () => ({ low: 0, messages: [] })),
        groups: new Map(),
      })
    }
    return this.#getTopic(name).logs.length
  }

  async hasTopic(name: string): Promise<boolean> {
    return this.#topics.has(name)
  }

  async isCompacted(): Promise<boolean> {
    return false
  }

  async publish(name: string, messages: readonly ProducerMessage[]): Promise<void> {
    for (const { partition, key = null, value, headers = {} } of messages) {
      const log = this.#getLog(name, partition)
      log.messages.push({ offset: getHighWatermark(log), key, value, headers, atMs: this.#env.now() })
    }
    this.#stateChanged.notifyAll()
  }

  async consume(
    name: string,
    groupId: string,
    createHandler: (assignment: Assignment) => AssignmentHandler,
    signal: AbortSignal,
  ): Promise<void> {
    const topic = this.#getTopic(name)
    const group = topic.groups.getOrInsertComputed(groupId, () => ({
      committedOffsets: new Map(),
      memberIds: new Set(),
      assignment: new Map(),
    }))
    const memberId = this.#env.generateId()
    group.memberIds.add(memberId)
    this.#rebalance(topic, group)
    try {
      while (!signal.aborted) await this.#consumeAssignment(topic, group, memberId, createHandler, signal)
    } finally {
      group.memberIds.delete(memberId)
      this.#rebalance(topic, group)
    }
  }

  async getOffsets(name: string, groupId: string): Promise<PartitionOffsets[]> {
    const { logs, groups } = this.#getTopic(name)
    return logs.map((log, partition) => ({
      partition,
      low: log.low,
      high: getHighWatermark(log),
      committed: groups.get(groupId)?.committedOffsets.get(partition),
    }))
  }

  async peek(
    name: string,
    from: ReadonlyMap<number, number>,
    limit: number,
  ): Promise<Map<number, ConsumedMessage[]>> {
    return new Map(
      [...from].map(([partition, offset]) => [
        partition,
        readFromOffset(this.#getLog(name, partition), offset).slice(0, limit),
      ]),
    )
  }

  /** Delivers the messages of one assignment, until the next rebalance. */
  async #consumeAssignment(
    topic: Topic,
    group: ConsumerGroup,
    memberId: string,
    createHandler: (assignment: Assignment) => AssignmentHandler,
    signal: AbortSignal,
  ) {
    const { assignment } = group
    const partitions = assignment.get(memberId) ?? []
    const isRevoked = () => group.assignment !== assignment || signal.aborted
    const positions = new Map(
      partitions.map((partition) => [partition, group.committedOffsets.get(partition) ?? 0]),
    )
    const getUnreadPositions = () =>
      [...positions].filter(
        ([partition, offset]) => offset < getHighWatermark(topic.logs[partition] as PartitionLog),
      )
    let isReleased = false
    const handler = createHandler({
      partitions,
      async commit(offsets) {
        if (!isReleased) commitOffsets(topic, group, offsets)
      },
    })

    const deliverMessages = async () => {
      while (!isRevoked()) {
        for (const [partition, offset] of getUnreadPositions()) {
          if (isRevoked()) return
          const log = topic.logs[partition] as PartitionLog
          positions.set(partition, getHighWatermark(log))
          await handler.deliver(partition, readFromOffset(log, offset))
        }
        await this.#stateChanged.waitUntil(() => isRevoked() || getUnreadPositions().length > 0, signal)
      }
    }
    try {
      await Promise.race([deliverMessages(), this.#stateChanged.waitUntil(isRevoked, signal)])
    } finally {
      await handler.release()
      isReleased = true
    }
  }

  #rebalance({ logs }: Topic, group: ConsumerGroup): void {
    const previousAssignment = new Map(
      [...group.memberIds].map((memberId) => [memberId, group.assignment.get(memberId) ?? []]),
    )
    group.assignment = assignSticky(previousAssignment, [...logs.keys()])
    this.#stateChanged.notifyAll()
  }

  #getTopic(name: string): Topic {
    const topic = this.#topics.get(name)
    if (topic) return topic
    throw new Error(`Topic "${name}" does not exist.`)
  }

  #getLog(name: string, partition: number): PartitionLog {
    const { logs } = this.#getTopic(name)
    const log = logs[partition]
    if (log) return log
    throw new Error(`Topic "${name}" has no partition ${partition}; expected 0 to ${logs.length - 1}.`)
  }
}

const getHighWatermark = ({ low, messages }: PartitionLog) => low + messages.length
const readFromOffset = ({ low, messages }: PartitionLog, offset: number) =>
  messages.slice(Math.max(0, offset - low))

function commitOffsets(
  { logs, groups }: Topic,
  group: ConsumerGroup,
  offsets: ReadonlyMap<number, number>,
): void {
  for (const [partition, offset] of offsets) {
    const log = logs[partition] as PartitionLog
    group.committedOffsets.set(partition, Math.max(offset, log.low))
    const minCommittedOffset = Math.min(
      ...[...groups.values()].map(({ committedOffsets }) => committedOffsets.get(partition) ?? 0),
    )
    log.low += log.messages.splice(0, minCommittedOffset - log.low).length
  }
}
