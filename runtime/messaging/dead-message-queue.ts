import { ThorError } from '../../actors/core/error.ts'
import type { Environment } from '../base/environment.ts'
import type { Options } from '../base/options.ts'
import type { Metrics } from '../observability/metrics.ts'
import type { Broker, ConsumedMessage, ProducerMessage } from '../ports/broker.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { ReplayRecord } from '../ports/records.ts'
import { getSignalsTopic } from '../state/stream-ids.ts'
import {
  type DecodedDeadMessage,
  decodeDeadMessage,
  encodeDeadMessage,
  getDeadLetterTopic,
  getReplayTopic,
  type UnreadableMessage,
} from './dead-message-codec.ts'

const OFFSETS_PER_BUCKET = 1000

/** Inclusive offsets in the dead-letter topic. */
export interface OffsetRange {
  readonly from?: number
  readonly to?: number
}

export interface DeadMessageQuery extends OffsetRange {
  /** Only messages that came from this topic. */
  readonly topic?: string
  /** The number of messages to read, before filtering by `topic`. */
  readonly limit: number
}

export interface DeadMessage extends DecodedDeadMessage {
  /** As it is in the dead-letter topic. */
  readonly encoded: ConsumedMessage
  readonly replayedAtMs: number | undefined
}

interface Dependencies {
  readonly env: Environment
  readonly broker: Broker
  readonly metrics: Metrics
  readonly replays: RecordCollection<ReplayRecord>
  readonly options: Pick<Options, 'namespace' | 'partitions'>
}

/** Kafka messages that could not be read. Kafka cannot delete one, so replays are recorded in the store. */
export class DeadMessageQueue {
  readonly #dependencies: Dependencies
  readonly #topic: string

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
    this.#topic = getDeadLetterTopic(dependencies.options.namespace)
  }

  async publish(topic: string, partition: number, messages: readonly UnreadableMessage[]): Promise<void> {
    const { env, broker, metrics } = this.#dependencies
    await broker.ensureTopic(this.#topic, 1)
    await broker.publish(
      this.#topic,
      messages.map((message) => encodeDeadMessage(topic, partition, message)),
    )
    metrics.deadMessages.inc({ topic }, messages.length)
    env.log.warn(
      { topic, partition, count: messages.length },
      'Moved unreadable messages to the dead-letter topic.',
    )
  }

  /** `rest` is the remainder of the range. It ends at the topic's current end, so paging always terminates. */
  async list({
    topic,
    limit,
    ...range
  }: DeadMessageQuery): Promise<{ messages: DeadMessage[]; rest: OffsetRange | null }> {
    const { page, rest } = await this.#fetchPage(range, limit)
    const buckets = await Promise.all(
      [...new Set(page.map(getBucket))].map((run) => this.#dependencies.replays.find({ run })),
    )
    const replayTimes = new Map(buckets.flat().map(({ id, atMs }) => [id, atMs]))
    const messages = page
      .map((encoded) => ({
        ...decodeDeadMessage(encoded),
        encoded,
        replayedAtMs: replayTimes.get(getReplayId(encoded)),
      }))
      .filter((message) => topic === undefined || message.topic === topic)
    return { messages, rest }
  }

  /** Redelivers each message that was not replayed before. One that fails again becomes a new dead message. */
  async replay(query: DeadMessageQuery): Promise<{ replayed: number; rest: OffsetRange | null }> {
    const { broker, options } = this.#dependencies
    const signalsTopic = getSignalsTopic(options.namespace)
    const { messages, rest } = await this.list(query)
    const pending = messages.filter(isPending)
    for (const [isSignal, group] of Map.groupBy(pending, ({ topic }) => topic === signalsTopic)) {
      const topic = isSignal ? signalsTopic : getReplayTopic(options.namespace)
      const partitionCount = await broker.ensureTopic(topic, isSignal ? options.partitions : 1)
      const copies = group.map(({ encoded, original, partition }): ProducerMessage => {
        const { key, value, headers } = isSignal ? original : encoded
        return { partition: partition % partitionCount, key, value, headers }
      })
      await broker.publish(topic, copies)
    }
    await this.#markReplayed(pending)
    return { replayed: pending.length, rest }
  }

  /** Marks each message as replayed, without delivering it. */
  async discard(query: DeadMessageQuery): Promise<{ discarded: number; rest: OffsetRange | null }> {
    const { messages, rest } = await this.list(query)
    const pending = messages.filter(isPending)
    await this.#markReplayed(pending)
    return { discarded: pending.length, rest }
  }

  /** The number of retained messages that were neither replayed nor discarded. It fetches no message. */
  async countPending(): Promise<number> {
    const { low, high } = await this.#getRetainedOffsets()
    if (low === high) return 0
    const replays = await this.#dependencies.replays.find()
    const replayedOffsets = new Set(replays.map(({ id }) => Number.parseInt(id, 10)))
    return high - low - [...replayedOffsets].filter((offset) => offset >= low && offset < high).length
  }

  #markReplayed(messages: readonly DeadMessage[]): Promise<void> {
    const { env, replays } = this.#dependencies
    return replays.upsert(
      messages.map(({ encoded }) => ({
        id: getReplayId(encoded),
        set: { run: getBucket(encoded), atMs: env.now() },
      })),
    )
  }

  async #getRetainedOffsets(): Promise<{ low: number; high: number }> {
    const { broker } = this.#dependencies
    const topic = this.#topic
    const [retained] = (await broker.hasTopic(topic)) ? await broker.getOffsets(topic, topic) : []
    return retained ?? { low: 0, high: 0 }
  }

  /** Uses a single fetch, which also bounds the page in bytes. */
  async #fetchPage({ from = 0, to = Number.POSITIVE_INFINITY }: OffsetRange, limit: number) {
    const { broker } = this.#dependencies
    const topic = this.#topic
    const { low, high } = await this.#getRetainedOffsets()
    const first = Math.max(from, low)
    const last = Math.min(to, high - 1)
    if (first > last) return { page: [], rest: null }

    const page =
      (await broker.peek(topic, new Map([[0, first]]), Math.min(limit, last - first + 1))).get(0) ?? []
    const lastFetched = page.at(-1)?.offset
    if (lastFetched === undefined) {
      throw new ThorError(
        'unavailable',
        `Fetch from topic "${topic}" at offset ${first} timed out. Try again.`,
      )
    }
    return { page, rest: lastFetched < last ? { from: lastFetched + 1, to: last } : null }
  }
}

const isPending = ({ replayedAtMs }: DeadMessage) => replayedAtMs === undefined
/** Includes the timestamp, because offsets restart if the topic is recreated. */
const getReplayId = ({ offset, atMs }: ConsumedMessage) => `${offset}/${atMs}`
const getBucket = ({ offset }: ConsumedMessage) => Math.floor(offset / OFFSETS_PER_BUCKET)
