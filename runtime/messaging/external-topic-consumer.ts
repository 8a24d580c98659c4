import type { Environment } from '../base/environment.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'
import type { Broker, ConsumedMessage, PartitionOffsets } from '../ports/broker.ts'
import { assertWithinLimits } from '../ports/message-limits.ts'
import type { CheckpointStore } from '../state/checkpoint-store.ts'
import { getTopicStreamId, REPLAY_READER_NAME } from '../state/stream-ids.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'
import {
  type DecodedDeadMessage,
  decodeDeadMessage,
  getReplayTopic,
  type UnreadableMessage,
} from './dead-message-codec.ts'
import type { DeadMessageQueue } from './dead-message-queue.ts'
import type { GroupConsumer, Subscriber } from './group-consumer.ts'

const TOPIC_POLL_INTERVAL_MS = 1000

export interface TopicSubscription {
  /** Unique in the cluster, and stable across restarts. */
  readonly name: string
  readonly topic: string
}

/** One purpose for which a topic is read. Each reader has its own consumer group and offsets. */
export interface TopicReader<Item = unknown> extends TopicSubscription {
  /** Whether a gap can be repaired only by reading the topic again, and not by a sweep. */
  readonly rewindsOnGap?: boolean
  /** Must do no I/O: any failure is attributed to the message, which goes to the dead-letter topic. */
  decodeMessage(message: ConsumedMessage): Promise<Item>
  /** Resolves once the items' effects are durable. It is retried if it fails. */
  handleItems(items: readonly Item[], atMs: number, signal: AbortSignal): Promise<void>
}

interface Dependencies {
  readonly env: Environment
  readonly broker: Broker
  readonly groupConsumer: GroupConsumer
  readonly checkpoints: CheckpointStore
  readonly deadMessages: DeadMessageQueue
  readonly health: HealthRegistry
  readonly supervisor: TaskSupervisor
  readonly namespace: string
}

/** Consumes topics that other systems produce, and delivers replayed dead messages to their readers. */
export class ExternalTopicConsumer {
  readonly #dependencies: Dependencies
  readonly #readers = new Map<string, TopicReader>()
  readonly #topicWaits = new Map<string, Promise<void>>()

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Runs until `signal` aborts, through any failure. */
  consume<Item>(reader: TopicReader<Item>, signal: AbortSignal): Promise<void> {
    const { name, topic, rewindsOnGap } = reader
    this.#readers.set(name, reader)
    const handleMessages: Subscriber['handleMessages'] = (partition, messages, session) =>
      this.#processMessages(reader, partition, messages, session.signal)
    return this.#subscribe({ name, topic, rewindsOnGap, handleMessages }, signal)
  }

  /** Replays arrive on a topic of Thor's own, because Thor never writes to an external topic. */
  async consumeReplays(signal: AbortSignal): Promise<void> {
    if (this.#readers.size === 0) return
    const handleMessages: Subscriber['handleMessages'] = async (_, messages, session) => {
      const groups = Map.groupBy(messages.map(decodeDeadMessage), ({ readerName, topic, partition }) =>
        JSON.stringify([readerName, topic, partition]),
      )
      for (const group of groups.values()) {
        const { readerName = '', topic, partition } = group[0] as DecodedDeadMessage
        const registered = this.#readers.get(readerName)
        const reader = registered?.topic === topic ? registered : createRejectingReader(readerName, topic)
        await this.#processMessages(
          reader,
          partition,
          group.map(({ original }) => original),
          session.signal,
        )
      }
    }
    await this.#subscribe(
      { name: REPLAY_READER_NAME, topic: getReplayTopic(this.#dependencies.namespace), handleMessages },
      signal,
    )
  }

  /** Returns a check of whether the cluster has finished every message that the topics hold now. */
  async createCatchUpCheck(subscriptions: readonly TopicSubscription[]): Promise<() => Promise<boolean>> {
    const { checkpoints } = this.#dependencies
    const targets = await this.#getOffsets(subscriptions)
    return async () => {
      for (const [name, partitions] of targets) {
        const positions = await checkpoints.getPositions(getTopicStreamId(name))
        if (
          partitions.some(
            ({ partition, low, high }) => Number(positions.get(String(partition)) ?? low) < high,
          )
        )
          return false
      }
      return true
    }
  }

  /** The sum of the topics' end offsets, which increases with each message. */
  async countMessages(subscriptions: readonly TopicSubscription[]): Promise<number> {
    const partitions = [...(await this.#getOffsets(subscriptions)).values()].flat()
    return partitions.reduce((sum, { high }) => sum + high, 0)
  }

  /** By subscription name. A topic that does not exist is omitted. */
  async #getOffsets(subscriptions: readonly TopicSubscription[]): Promise<Map<string, PartitionOffsets[]>> {
    const { broker } = this.#dependencies
    const offsets = new Map<string, PartitionOffsets[]>()
    for (const { name, topic } of subscriptions) {
      if (await broker.hasTopic(topic))
        offsets.set(name, await broker.getOffsets(topic, this.#getGroup(name)))
    }
    return offsets
  }

  #getGroup(readerName: string): string {
    return `${this.#dependencies.namespace}.${readerName}`
  }

  #subscribe(subscriber: Omit<Subscriber, 'group'>, signal: AbortSignal): Promise<void> {
    const { name, topic } = subscriber
    // The readers of one topic share one wait, so they start together.
    const beforeJoin = () =>
      this.#topicWaits.getOrInsertComputed(topic, () =>
        this.#waitForTopic(topic, signal).finally(() => this.#topicWaits.delete(topic)),
      )
    return this.#dependencies.groupConsumer.consume(
      { ...subscriber, group: this.#getGroup(name), beforeJoin },
      signal,
    )
  }

  async #waitForTopic(topic: string, signal: AbortSignal): Promise<void> {
    const { env, broker, supervisor, namespace } = this.#dependencies
    const hasTopic = () => supervisor.retryWithBackoff(`topic ${topic}`, signal, () => broker.hasTopic(topic))
    if (await hasTopic()) return
    if (topic !== getReplayTopic(namespace))
      env.log.info({ topic }, 'Waiting for a topic that does not exist yet.')
    do {
      await env.sleep(TOPIC_POLL_INTERVAL_MS, signal)
      signal.throwIfAborted()
    } while (!(await hasTopic()))
  }

  async #processMessages<Item>(
    reader: TopicReader<Item>,
    partition: number,
    messages: readonly ConsumedMessage[],
    signal: AbortSignal,
  ): Promise<void> {
    const { env, health, supervisor, deadMessages } = this.#dependencies
    const items: Item[] = []
    const unreadable: UnreadableMessage[] = []
    let earliestAtMs = env.now()
    for (const message of messages) {
      // The producer sets the timestamp, so it may be absent or in the future.
      if (message.atMs > 0) earliestAtMs = Math.min(earliestAtMs, message.atMs)
      try {
        assertWithinLimits(message)
        items.push(await reader.decodeMessage(message))
      } catch (error) {
        unreadable.push({ message, error, readerName: reader.name })
      }
    }
    const part = `messages of ${reader.name}`
    await supervisor
      .retryWithBackoff(part, signal, async () => {
        if (items.length > 0) await reader.handleItems(items, earliestAtMs, signal)
        if (unreadable.length > 0) await deadMessages.publish(reader.topic, partition, unreadable)
      })
      // The partitions are being revoked, and their next owner will consume these messages again.
      .catch(() => health.reportRecovery(part))
  }
}

/** Sends each replayed message back to the dead-letter topic. */
function createRejectingReader(name: string, topic: string): TopicReader {
  return {
    name,
    topic,
    decodeMessage: () =>
      Promise.reject(new Error(`The router that consumed the replay has no reader "${name}".`)),
    handleItems: async () => {},
  }
}
