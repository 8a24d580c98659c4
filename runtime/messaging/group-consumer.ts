import type { Environment } from '../base/environment.ts'
import { pollUntil, withTimeout } from '../base/timeout.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'
import type { Metrics } from '../observability/metrics.ts'
import { StallDetector } from '../observability/stall-detector.ts'
import type { Assignment, AssignmentHandler, Broker, ConsumedMessage } from '../ports/broker.ts'
import type { CheckpointStore } from '../state/checkpoint-store.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'
import { ConsumerLag } from './consumer-lag.ts'
import { checkpointOffsets, type GroupSubscription } from './offset-checkpoint.ts'
import { OffsetTracker } from './offset-tracker.ts'

const CHECKPOINT_INTERVAL_MS = 1000
/** How long a revocation waits for unfinished messages, and then for its commit. The rest are redelivered. */
const DRAIN_TIMEOUT_MS = 3000
const DRAIN_POLL_INTERVAL_MS = 10

/** One assignment of partitions, from a rebalance until their revocation. */
export interface PartitionSession {
  readonly partitions: readonly number[]
  readonly offsets: OffsetTracker
  /** Aborts when the revocation starts. */
  readonly signal: AbortSignal
}

export interface Subscriber extends GroupSubscription {
  /** The messages are finished when this resolves, except those that it holds in `session.offsets`. */
  handleMessages(
    partition: number,
    messages: readonly ConsumedMessage[],
    session: PartitionSession,
  ): Promise<void>
  /** Awaited before each attempt to join the group. */
  beforeJoin?(): Promise<void>
  /** Called with each new session, and with undefined when it ends. */
  onSessionChange?(session: PartitionSession | undefined): void
}

interface Dependencies {
  readonly env: Environment
  readonly broker: Broker
  readonly checkpoints: CheckpointStore
  readonly health: HealthRegistry
  readonly supervisor: TaskSupervisor
  readonly metrics: Metrics
}

/** Runs the consumer groups of one process. An offset is committed only after its message is finished. */
export class GroupConsumer {
  /** By subscription name, for the current sessions. */
  readonly lags = new Map<string, ConsumerLag>()
  readonly #dependencies: Dependencies
  /** The offsets of each subscriber's latest session. */
  readonly #trackers = new Map<Subscriber, OffsetTracker>()

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Consumes until `signal` aborts, and rejoins the group after any failure. */
  consume(subscriber: Subscriber, signal: AbortSignal): Promise<void> {
    const { broker, health, supervisor, metrics } = this.#dependencies
    const { topic, group } = subscriber
    const part = getReaderPart(subscriber)
    metrics.deadMessages.inc({ topic }, 0)
    this.#trackers.set(subscriber, new OffsetTracker())

    return supervisor.runPeriodically(part, 0, signal, async () => {
      await subscriber.beforeJoin?.()
      signal.throwIfAborted()
      const leave = new AbortController()
      const leaveGroup = () => leave.abort()
      // Removed by hand: with the `signal` option, Node would retain the listener until `signal` aborts.
      signal.addEventListener('abort', leaveGroup)
      let stopJoinWatchdog = health.startWatchdog(part)
      const onAssignment = (assignment: Assignment): AssignmentHandler => {
        stopJoinWatchdog()
        const { deliver, release } = this.#openSession(subscriber, assignment, leaveGroup)
        return {
          deliver,
          release() {
            stopJoinWatchdog = health.startWatchdog(part)
            return release()
          },
        }
      }
      try {
        await broker.consume(topic, group, onAssignment, leave.signal)
      } finally {
        stopJoinWatchdog()
        signal.removeEventListener('abort', leaveGroup)
        leaveGroup()
      }
    })
  }

  /** Meaningful only if this process is the sole member of its groups. */
  async hasUndeliveredMessages(): Promise<boolean> {
    const { broker } = this.#dependencies
    for (const [{ topic, group }, tracker] of this.#trackers) {
      if (
        (await broker.hasTopic(topic)) &&
        tracker.hasUndeliveredMessages(await broker.getOffsets(topic, group))
      )
        return true
    }
    return false
  }

  #openSession(subscriber: Subscriber, assignment: Assignment, rejoinGroup: () => void): AssignmentHandler {
    const { env, health, supervisor } = this.#dependencies
    const { name } = subscriber
    const revocation = new AbortController()
    const offsets = new OffsetTracker()
    const session = { partitions: assignment.partitions, offsets, signal: revocation.signal }
    const lag = new ConsumerLag(offsets)
    const stallDetector = new StallDetector(health, getReaderPart(subscriber))

    let mustRejoin = false
    const checkpoint = async () => {
      if (mustRejoin || (await checkpointOffsets(this.#dependencies, subscriber, assignment, offsets))) return
      mustRejoin = true
      rejoinGroup()
    }
    const observeLag = () => {
      if (revocation.signal.aborted) return
      lag.recordSample(env.now())
      stallDetector.observe(offsets.hasUndeliveredMessages(offsets.brokerOffsets))
    }
    const checkpointPart = `offsets of ${name}`
    const checkpointLoop = supervisor.runPeriodically(
      checkpointPart,
      CHECKPOINT_INTERVAL_MS,
      revocation.signal,
      () => checkpoint().finally(observeLag),
    )
    health.reportRecovery(getReaderPart(subscriber))
    this.lags.set(name, lag)
    this.#trackers.set(subscriber, offsets)
    subscriber.onSessionChange?.(session)

    return {
      async deliver(partition, messages, nextOffset) {
        if (revocation.signal.aborted) return
        await stallDetector.trackTask(subscriber.handleMessages(partition, messages, session))
        const lastMessage = messages.at(-1)
        const deliveredOffset = nextOffset ?? (lastMessage && lastMessage.offset + 1)
        if (deliveredOffset !== undefined && !revocation.signal.aborted)
          offsets.deliveredOffsets.set(partition, deliveredOffset)
      },
      release: async () => {
        revocation.abort()
        stallDetector.reset()
        this.lags.delete(name)
        const deadlineMs = env.now() + DRAIN_TIMEOUT_MS
        await pollUntil(env, { deadlineMs, intervalMs: DRAIN_POLL_INTERVAL_MS }, () => offsets.isDrained)
        await withTimeout(env, DRAIN_TIMEOUT_MS, 'Final checkpoint', () =>
          checkpointLoop.then(checkpoint),
        ).catch(() => {})
        health.reportRecovery(checkpointPart)
        subscriber.onSessionChange?.(undefined)
      },
    }
  }
}

const getReaderPart = ({ name }: Subscriber) => `reader of ${name}`
