import { type Key, parseKey } from '../../actors/core/key.ts'
import type { RebuildMessage } from '../../actors/lifecycle/mailbox.ts'
import type { Section, SectionSet } from '../../actors/view/section.ts'
import { getSectionSet } from '../../actors/view/view.ts'
import { AsyncCondition } from '../base/async-condition.ts'
import type { Environment } from '../base/environment.ts'
import type { Options } from '../base/options.ts'
import type { UnreadableMessage } from '../messaging/dead-message-codec.ts'
import type { DeadMessageQueue } from '../messaging/dead-message-queue.ts'
import type { GroupConsumer, PartitionSession, Subscriber } from '../messaging/group-consumer.ts'
import { decodeSignals, getHostsGroup } from '../messaging/signal-codec.ts'
import type { Broker, ConsumedMessage } from '../ports/broker.ts'
import { assertWithinLimits } from '../ports/message-limits.ts'
import type { ClusterMembership } from '../state/cluster-membership.ts'
import { getSignalsTopic } from '../state/stream-ids.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'
import type { ActorSystem, ActorSystems } from './actor-system.ts'
import { SectionThrottle } from './section-throttle.ts'

/** A coalesced signal costs only a pointer, so the limit on unfinished signals is higher than on actors. */
const SIGNALS_PER_ACTOR = 10
const PARTITION_COUNT_POLL_MS = 5000

interface Dependencies {
  readonly env: Environment
  readonly broker: Broker
  readonly groupConsumer: GroupConsumer
  readonly deadMessages: DeadMessageQueue
  readonly membership: ClusterMembership
  readonly supervisor: TaskSupervisor
  readonly actorSystems: ActorSystems
  readonly options: Pick<Options, 'namespace' | 'partitions' | 'maxActors'>
}

/** Consumes partitions of the signals topic, and delivers each signal to its key's actor. */
export class Host {
  /** The partitions that this host owns now. */
  session: PartitionSession | undefined
  readonly #dependencies: Dependencies
  readonly #topic: string
  readonly #capacityFreed = new AsyncCondition()
  /** Cleared when the session changes, because they hold its offsets. */
  readonly #throttles = new Map<Section, SectionThrottle>()
  #unfinishedSignalCount = 0
  #partitionCount = 0

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
    this.#topic = getSignalsTopic(dependencies.options.namespace)
  }

  async prepare(): Promise<void> {
    const { broker, options } = this.#dependencies
    this.#partitionCount = await broker.ensureTopic(this.#topic, options.partitions)
  }

  async run(signal: AbortSignal): Promise<void> {
    const { groupConsumer, membership, supervisor, options } = this.#dependencies
    const claimPartitions = () =>
      membership.claimPartitions(this.session?.partitions ?? [], this.#partitionCount)
    const subscriber: Subscriber = {
      name: this.#topic,
      topic: this.#topic,
      group: getHostsGroup(options.namespace),
      handleMessages: (partition, messages, session) => this.#handleMessages(partition, messages, session),
      onSessionChange: (session) => {
        this.session = session
        this.#throttles.clear()
        claimPartitions()
      },
    }
    await Promise.all([
      // Other processes compute a key's owner from this count, and an operator may add partitions.
      supervisor.runPeriodically('partition count', PARTITION_COUNT_POLL_MS, signal, async () => {
        await this.prepare()
        if (this.session && this.#partitionCount !== membership.self.partitionCount) claimPartitions()
      }),
      groupConsumer.consume(subscriber, signal),
    ])
  }

  async #handleMessages(
    partition: number,
    messages: readonly ConsumedMessage[],
    { offsets, signal }: PartitionSession,
  ): Promise<void> {
    const unreadable: (UnreadableMessage & { releaseOffset(): void })[] = []
    for (const message of messages) {
      if (!this.#hasCapacity()) await this.#capacityFreed.waitUntil(() => this.#hasCapacity(), signal)
      if (signal.aborted) break
      const holdOffset = () => offsets.hold(partition, message.offset)
      const releaseOffset = holdOffset()
      try {
        this.#deliverSignals(message, holdOffset, signal)
        releaseOffset()
      } catch (error) {
        unreadable.push({ message, error, releaseOffset })
      }
    }
    if (unreadable.length === 0) return
    await this.#dependencies.deadMessages.publish(this.#topic, partition, unreadable)
    for (const { releaseOffset } of unreadable) releaseOffset()
  }

  /** If `message` is unreadable, throws before any actor has received it. */
  #deliverSignals(
    message: ConsumedMessage,
    holdOffset: () => () => void,
    revocationSignal: AbortSignal,
  ): void {
    assertWithinLimits(message)
    const record = decodeSignals(message.value)
    const system = this.#dependencies.actorSystems.get(record.view)
    // A view that only some processes define gets a full load once they all define it.
    if (!system || record.keys.length === 0) return
    const { view } = system
    const keys = record.keys.map((key) => parseKey(view.keyType, key))
    const sections = getSectionSet(view, record.sections)

    const throttled = view.sections.filter(({ bit, minIntervalMs }) => minIntervalMs && bit & sections)
    const deferThrottledSections = (key: Key) =>
      throttled.reduce(
        (remaining, section) =>
          this.#getThrottle(system, section, revocationSignal).tryDefer(key, holdOffset)
            ? remaining & ~section.bit
            : remaining,
        sections,
      )
    const keysBySections =
      throttled.length > 0 ? Map.groupBy(keys, deferThrottledSections) : [[sections, keys] as const]
    for (const [dueSections, dueKeys] of keysBySections) {
      if (dueSections) this.#tellActors(system, dueKeys, dueSections, record.at, holdOffset())
    }
  }

  #getThrottle(system: ActorSystem, section: Section, revocationSignal: AbortSignal): SectionThrottle {
    const { env, options } = this.#dependencies
    return this.#throttles.getOrInsertComputed(
      section,
      () =>
        new SectionThrottle({
          env,
          intervalMs: section.minIntervalMs ?? 0,
          maxKeys: options.maxActors,
          rebuild: (key, releaseOffset) =>
            this.#tellActors(system, [key], section.bit, env.now(), releaseOffset),
          signal: revocationSignal,
        }),
    )
  }

  /** Calls `releaseOffset` when the last of `keys` has acknowledged. */
  #tellActors(
    system: ActorSystem,
    keys: readonly Key[],
    sections: SectionSet,
    atMs: number,
    releaseOffset: () => void,
  ): void {
    let remainingCount = keys.length
    this.#unfinishedSignalCount += remainingCount
    const message: RebuildMessage = {
      sections,
      lane: 'live',
      cause: 'signal',
      atMs,
      acknowledge: () => {
        this.#unfinishedSignalCount--
        if (--remainingCount === 0) releaseOffset()
        this.#capacityFreed.notifyAll()
      },
    }
    for (const key of keys) system.tell(key, message)
  }

  /** Backpressure: the host stops consuming while this is false. */
  #hasCapacity(): boolean {
    const { actorSystems, options } = this.#dependencies
    let activeActorCount = 0
    for (const system of actorSystems.values()) activeActorCount += system.activeActors.size
    // Sweeps alone may activate `maxActors` actors, and live changes must not wait for them.
    const signalledActorCount = Math.min(activeActorCount, this.#unfinishedSignalCount)
    return (
      signalledActorCount < options.maxActors &&
      this.#unfinishedSignalCount < options.maxActors * SIGNALS_PER_ACTOR
    )
  }
}
