import { randomUUID } from 'node:crypto'
import { connect, isIP } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { type ConnectionOptions, connect as connectTls } from 'node:tls'
import kafkajs, {
  type Admin,
  type ISocketFactory,
  Kafka,
  logLevel,
  Partitioners,
  type Producer,
  type SASLOptions,
} from 'kafkajs'
import { AsyncCondition } from '../../base/async-condition.ts'
import { splitByWeight } from '../../base/batching.ts'
import type {
  Assignment,
  AssignmentHandler,
  Broker,
  ConsumedMessage,
  PartitionOffsets,
  ProducerMessage,
} from '../../ports/broker.ts'
import type { ClaimStorage } from '../../ports/identity.ts'
import { getMessageSize } from '../../ports/message-limits.ts'
import { runConsumer, toConsumedMessage } from './consumer.ts'
import { applyKafkaJsPatches } from './kafkajs-patches.ts'
import { OffsetMetadataWriter } from './offset-metadata.ts'
import { ReconnectingClient } from './reconnecting-client.ts'

/** Below the broker's default limit of 1 MB per partition per request. */
const MAX_REQUEST_BYTES = 500_000
/**
 * `max.message.bytes` of Thor's topics, so that the dead-letter topic accepts messages from any other topic.
 */
const MAX_TOPIC_MESSAGE_BYTES = 32 << 20
const MESSAGE_OVERHEAD_BYTES = 100
const READY_TIMEOUT_MS = 10_000
const PEEK_TIMEOUT_MS = 10_000

export interface KafkaSettings {
  readonly brokers: readonly string[]
  readonly ssl?: ConnectionOptions
  readonly sasl?: SASLOptions
  /** How long a member that sends no heartbeats keeps its partitions. */
  readonly sessionTimeoutMs: number
}

/** The kafkajs default enables Nagle's algorithm, which delays small requests. */
const socketFactory: ISocketFactory = ({ host, port, ssl, onConnect }) => {
  const socket = ssl
    ? connectTls({ host, port, ...(isIP(host) ? {} : { servername: host }), ...ssl }, onConnect)
    : connect({ host, port }, onConnect)
  return socket.setNoDelay(true).setKeepAlive(true, 60_000)
}

const estimateRequestBytes = (message: ProducerMessage) => getMessageSize(message) + MESSAGE_OVERHEAD_BYTES

export class KafkaBroker implements Broker {
  readonly #kafka: Kafka
  readonly #sessionTimeoutMs: number
  readonly #admin: ReconnectingClient<Admin>
  readonly #producer: ReconnectingClient<Producer>
  readonly #metadataWriter = new ReconnectingClient(() => new OffsetMetadataWriter(this.#kafka))

  constructor(settings: KafkaSettings) {
    applyKafkaJsPatches()
    this.#sessionTimeoutMs = settings.sessionTimeoutMs
    this.#kafka = new Kafka({
      clientId: 'thor',
      brokers: [...settings.brokers],
      ssl: settings.ssl,
      sasl: settings.sasl,
      socketFactory,
      connectionTimeout: 5000,
      retry: { retries: 2, initialRetryTime: 100 },
      logLevel: logLevel.NOTHING,
    })
    this.#admin = new ReconnectingClient(() => this.#kafka.admin())
    this.#producer = new ReconnectingClient(() =>
      this.#kafka.producer({
        allowAutoTopicCreation: false,
        createPartitioner: Partitioners.DefaultPartitioner,
        // The kafkajs retry skips brokers that have responded, which drops messages when a leader changes.
        retry: { retries: 0 },
      }),
    )
  }

  async ping(): Promise<void> {
    await this.#admin.use((admin) => admin.describeCluster())
  }

  ensureTopic(topic: string, partitionCount: number): Promise<number> {
    return this.#admin.use(async (admin) => {
      if (!(await admin.listTopics()).includes(topic)) await createTopic(admin, topic, partitionCount)
      // Metadata propagation and leader election for a new topic are asynchronous.
      return (await retryUntilReady(() => admin.fetchTopicOffsets(topic))).length
    })
  }

  hasTopic(topic: string): Promise<boolean> {
    return this.#admin.use(async (admin) => (await admin.listTopics()).includes(topic))
  }

  isCompacted(topic: string): Promise<boolean> {
    return this.#admin.use(async (admin) => {
      try {
        const { resources } = await admin.describeConfigs({
          resources: [
            { type: kafkajs.ConfigResourceTypes.TOPIC, name: topic, configNames: ['cleanup.policy'] },
          ],
          includeSynonyms: false,
        })
        return resources[0]?.configEntries[0]?.configValue.includes('compact') === true
      } catch (error) {
        // Reading a topic does not imply the DescribeConfigs permission.
        if ((error as { type?: string }).type === 'TOPIC_AUTHORIZATION_FAILED') return false
        throw error
      }
    })
  }

  async publish(topic: string, messages: readonly ProducerMessage[]): Promise<void> {
    for (const chunk of splitByWeight(messages, MAX_REQUEST_BYTES, estimateRequestBytes)) {
      await this.#producer.use(async (producer) => {
        const acknowledgements = await producer.send({ topic, acks: -1, messages: chunk })
        const storedPartitions = new Set(acknowledgements.map(({ partition }) => partition))
        // kafkajs skips a partition that is missing from its metadata, and still resolves.
        const dropped = chunk.find(({ partition }) => !storedPartitions.has(partition))
        if (dropped)
          throw new Error(
            `Kafka did not acknowledge the messages for partition ${dropped.partition} of topic "${topic}".`,
          )
      })
    }
  }

  consume(
    topic: string,
    groupId: string,
    createHandler: (assignment: Assignment) => AssignmentHandler,
    signal: AbortSignal,
  ): Promise<void> {
    const options = { topic, groupId, sessionTimeoutMs: this.#sessionTimeoutMs, createHandler }
    return runConsumer(this.#kafka, options, signal)
  }

  getOffsets(topic: string, groupId: string): Promise<PartitionOffsets[]> {
    return this.#admin.use(async (admin) => {
      const [group] = await admin.fetchOffsets({ groupId, topics: [topic] })
      const committedOffsets = new Map(
        group?.partitions.map(({ partition, offset }) => [partition, Number(offset)]),
      )
      return (await admin.fetchTopicOffsets(topic))
        .map(({ partition, low, high }) => {
          const committed = committedOffsets.get(partition) ?? -1
          return {
            partition,
            low: Number(low),
            high: Number(high),
            committed: committed < 0 ? undefined : committed,
          }
        })
        .sort((a, b) => a.partition - b.partition)
    })
  }

  /** kafkajs can fetch only as a group member, so this uses a temporary group that commits no offsets. */
  async peek(
    topic: string,
    fromOffsets: ReadonlyMap<number, number>,
    limit: number,
  ): Promise<Map<number, ConsumedMessage[]>> {
    const messagesByPartition = new Map<number, ConsumedMessage[]>()
    const startOffsets = new Map<number, number>()
    // A fetch at `high` blocks until a message arrives, and a fetch below `low` resets to `high`.
    for (const { partition, low, high } of await this.#admin.use((admin) => admin.fetchTopicOffsets(topic))) {
      const offset = fromOffsets.get(partition)
      if (offset === undefined) continue
      const start = Math.max(offset, Number(low))
      if (start < Number(high)) startOffsets.set(partition, start)
      else messagesByPartition.set(partition, [])
    }
    if (startOffsets.size === 0) return messagesByPartition
    const batchReceived = new AsyncCondition()
    const consumer = this.#kafka.consumer({
      groupId: `${topic}.peek-${randomUUID()}`,
      maxWaitTimeInMs: 20,
      allowAutoTopicCreation: false,
    })
    try {
      await consumer.connect()
      await consumer.subscribe({ topic })
      await consumer.run({
        autoCommit: false,
        eachBatch: async ({ batch: { partition, messages }, isStale, pause }) => {
          if (isStale() || !fromOffsets.has(partition) || messagesByPartition.has(partition)) return
          messagesByPartition.set(partition, messages.slice(0, limit).map(toConsumedMessage))
          pause()
          batchReceived.notifyAll()
        },
      })
      for (const [partition, offset] of startOffsets)
        consumer.seek({ topic, partition, offset: String(offset) })
      await batchReceived.waitUntil(
        () => messagesByPartition.size === fromOffsets.size,
        AbortSignal.timeout(PEEK_TIMEOUT_MS),
      )
      return messagesByPartition
    } finally {
      await consumer.disconnect()
    }
  }

  /** The claim is the metadata of an offset of `groupId`, so it needs no topic or permission of its own. */
  getClaimStorage(topic: string, groupId: string): ClaimStorage {
    return {
      read: async () => {
        // With no topics, it lists the group's offsets, and so does not require `topic` to exist.
        const offsets = await this.#admin.use((admin) =>
          retryUntilReady(() => admin.fetchOffsets({ groupId })),
        )
        const metadata = offsets.find((entry) => entry.topic === topic)?.partitions[0]?.metadata
        return metadata ? JSON.parse(metadata) : undefined
      },
      write: (claim) =>
        this.#metadataWriter.use((writer) =>
          retryUntilReady(() => writer.write(topic, groupId, JSON.stringify(claim))),
        ),
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#admin.close(), this.#producer.close(), this.#metadataWriter.close()])
  }
}

/** A new topic, and a group coordinator that is loading, fail requests for a moment. */
async function retryUntilReady<T>(request: () => Promise<T>): Promise<T> {
  for (const deadlineMs = Date.now() + READY_TIMEOUT_MS; ; await sleep(50)) {
    try {
      return await request()
    } catch (error) {
      if (Date.now() > deadlineMs) throw error
    }
  }
}

async function createTopic(admin: Admin, topic: string, numPartitions: number): Promise<void> {
  const replicationFactor = Math.min(3, (await admin.describeCluster()).brokers.length)
  const configEntries = [
    { name: 'max.message.bytes', value: String(MAX_TOPIC_MESSAGE_BYTES) },
    { name: 'min.insync.replicas', value: String(Math.max(1, replicationFactor - 1)) },
  ]
  await admin.createTopics({
    waitForLeaders: false,
    topics: [{ topic, numPartitions, replicationFactor, configEntries }],
  })
}
