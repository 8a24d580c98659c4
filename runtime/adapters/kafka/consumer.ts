import type { EachBatchPayload, Kafka, KafkaMessage } from 'kafkajs'
import { AsyncCondition } from '../../base/async-condition.ts'
import type { Assignment, AssignmentHandler, ConsumedMessage } from '../../ports/broker.ts'
import { isFromCurrentAssignment } from './kafkajs-patches.ts'
import { createStickyAssigner } from './sticky-assigner.ts'

const HEARTBEAT_INTERVAL_MS = 1000
const REJOIN_ERROR_TYPES = [
  'REBALANCE_IN_PROGRESS',
  'NOT_COORDINATOR_FOR_GROUP',
  'ILLEGAL_GENERATION',
  'UNKNOWN_MEMBER_ID',
]

interface ConsumerOptions {
  readonly topic: string
  readonly groupId: string
  readonly sessionTimeoutMs: number
  createHandler(assignment: Assignment): AssignmentHandler
}

export function toConsumedMessage({
  offset,
  key,
  value,
  headers = {},
  timestamp,
}: KafkaMessage): ConsumedMessage {
  const textHeaders = Object.fromEntries(
    Object.entries(headers).map(([name, header]) => [name, String(header)]),
  )
  return { offset: Number(offset), key, value, headers: textHeaders, atMs: Number(timestamp) }
}

/** Runs one group member until `signal` aborts. Rejects on a crash: restarting is the caller's decision. */
export async function runConsumer(
  kafka: Kafka,
  { topic, groupId, sessionTimeoutMs, createHandler }: ConsumerOptions,
  signal: AbortSignal,
): Promise<void> {
  let ownedPartitions: readonly number[] = []
  let handler: AssignmentHandler | undefined
  let lastRelease: Promise<void> = Promise.resolve()
  let generation = 0
  let crashError: unknown
  const crashed = new AsyncCondition()

  /** A callback must not throw into kafkajs: during a rejoin it would resume fetching, with no handler. */
  function reportCrash(error: unknown): void {
    crashError ??= error
    crashed.notifyAll()
  }

  /** Never rejects. A repeated call returns the promise of the release that already started. */
  function releaseHandler(): Promise<void> {
    const releasedHandler = handler
    handler = undefined
    if (releasedHandler)
      lastRelease = Promise.try(() => releasedHandler.release())
        .catch(reportCrash)
        .finally(() => generation++)
    return lastRelease
  }

  const consumer = kafka.consumer({
    groupId,
    partitionAssigners: [createStickyAssigner(topic, () => ownedPartitions, releaseHandler)],
    allowAutoTopicCreation: false,
    sessionTimeout: sessionTimeoutMs,
    heartbeatInterval: HEARTBEAT_INTERVAL_MS,
    rebalanceTimeout: sessionTimeoutMs + 10_000,
    // A rebalance and a shutdown both wait for the fetch in flight.
    maxWaitTimeInMs: 250,
    // With the default, a partition added to the topic is not consumed for five minutes.
    metadataMaxAge: 5000,
    maxBytesPerPartition: 256 << 10,
    retry: { retries: 5, initialRetryTime: 100, restartOnFailure: async () => false },
  })

  function startAssignment(partitions: readonly number[]): void {
    const assignmentGeneration = generation
    ownedPartitions = partitions
    handler = createHandler({
      partitions,
      async commit(offsets) {
        // kafkajs would commit stale offsets under its current assignment.
        if (assignmentGeneration !== generation || offsets.size === 0) return
        await consumer.commitOffsets(
          [...offsets].map(([partition, offset]) => ({ topic, partition, offset: String(offset) })),
        )
      },
    })
  }

  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    if (signal.aborted || crashError) return
    try {
      startAssignment(payload.memberAssignment[topic] ?? [])
    } catch (error) {
      reportCrash(error)
    }
  })
  consumer.on(consumer.events.CRASH, ({ payload }) => reportCrash(payload.error))

  async function eachBatch({ batch, heartbeat, resolveOffset }: EachBatchPayload): Promise<void> {
    if (!handler || !isFromCurrentAssignment(batch)) return
    let rejoinError: unknown
    // kafkajs sends no heartbeats while `eachBatch` is pending.
    const heartbeatTimer = setInterval(() => {
      heartbeat().catch((error) => {
        if (!REJOIN_ERROR_TYPES.includes(error.type) || !isFromCurrentAssignment(batch)) return
        rejoinError = error
        void releaseHandler()
      })
    }, HEARTBEAT_INTERVAL_MS)
    try {
      const nextOffset = Number(batch.lastOffset()) + 1
      await handler.deliver(batch.partition, batch.messages.map(toConsumedMessage), nextOffset)
    } finally {
      clearInterval(heartbeatTimer)
    }
    if (rejoinError) throw rejoinError
    if (isFromCurrentAssignment(batch)) resolveOffset(batch.lastOffset())
  }

  try {
    await consumer.connect()
    // By default, a new group or an offset deleted by retention starts at the end of the partition.
    await consumer.subscribe({ topic, fromBeginning: true })
    await Promise.all([
      consumer.run({ autoCommit: false, eachBatchAutoResolve: false, eachBatch }),
      crashed.waitUntil(() => crashError !== undefined, signal),
    ])
  } finally {
    await releaseHandler()
    await consumer.disconnect()
  }
  if (crashError) throw crashError
}
