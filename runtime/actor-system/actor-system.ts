import { LRUCache } from 'lru-cache'
import type { Key } from '../../actors/core/key.ts'
import type { RebuildOutcome } from '../../actors/document/outcome.ts'
import { Actor, type ActorEffects, type RetainedActorState } from '../../actors/lifecycle/actor.ts'
import { isUrgentLane, type Lane, type Mailbox, type RebuildMessage } from '../../actors/lifecycle/mailbox.ts'
import { getSectionSet, type View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'
import type { Metrics } from '../observability/metrics.ts'
import type { RebuildRequest, RebuildResponse } from '../ports/peers.ts'
import type { DocumentStore } from '../ports/store.ts'
import type { BatchRebuilder, RebuildResult } from './batch-rebuilder.ts'
import { LaneScheduler } from './lane-scheduler.ts'

const MAX_PASSIVATED_ACTORS = 20_000

interface Dependencies {
  readonly env: Environment
  readonly health: HealthRegistry
  readonly metrics: Metrics
  readonly rebuilder: BatchRebuilder
  readonly store: DocumentStore
  /** Must not throw. A retry that is not scheduled here is found later in the store. */
  readonly scheduleRetries: (view: View, keys: readonly Key[]) => void
  /** `requestRebuild` responds with `busy` while a lane has this many scheduled actors. */
  readonly maxActors: number
  readonly signal: AbortSignal
}

/** The actors of one view in one process. It activates them, rebuilds them in batches, and passivates them. */
export class ActorSystem {
  readonly view: View
  /** Exactly the keys with unfinished work. */
  readonly activeActors = new Map<Key, Actor>()
  /** Bounded by `maxSize`, because `max` would preallocate every entry. */
  readonly passivatedActors = new LRUCache<Key, RetainedActorState>({
    maxSize: MAX_PASSIVATED_ACTORS,
    sizeCalculation: () => 1,
  })
  readonly #dependencies: Dependencies
  readonly #scheduler: LaneScheduler
  /** Each rebuilding actor's batch. A preempted actor leaves its batch, whose result for it is then ignored. */
  readonly #runningBatches = new Map<Actor, readonly Actor[]>()
  /** Filled by lifecycle actions, and flushed once per batch. */
  readonly #actorsToMarkOwed: Actor[] = []
  readonly #keysToRetry: Key[] = []
  readonly #effects: ActorEffects = {
    enqueue: (actor) => {
      this.#runningBatches.delete(actor)
      this.#scheduler.enqueue(actor)
    },
    dequeue: (actor) => this.#scheduler.dequeue(actor),
    markOwed: (actor) => this.#actorsToMarkOwed.push(actor),
    scheduleRetry: ({ key }) => this.#keysToRetry.push(key),
    passivate: (actor) => this.#passivate(actor),
  }

  constructor(view: View, dependencies: Dependencies) {
    const { env, health, signal } = dependencies
    this.view = view
    this.#dependencies = dependencies
    this.#scheduler = new LaneScheduler({
      env,
      health,
      signal,
      viewName: view.name,
      runBatch: (actors, lane) => this.#runBatch(actors, lane),
    })
  }

  /** `message` is acknowledged once the key's documents are rebuilt, or durably marked as owed. */
  tell(key: Key, message: RebuildMessage): void {
    let actor = this.activeActors.get(key)
    if (!actor) {
      actor = new Actor(key, this.#effects, this.passivatedActors.peek(key))
      this.activeActors.set(key, actor)
    }
    // A pinned key may keep the Highway busy for hours, which must not slow down live changes.
    if (!message.pinned) this.#scheduler.throttleLanesBelow(message.lane)
    actor.tell(message)
  }

  /** Resolves after one attempt for each key, with the responses in the order of the keys. */
  async requestRebuild({ keys, sections, ...request }: RebuildRequest): Promise<RebuildResponse[]> {
    const { maxActors, signal } = this.#dependencies
    const scheduler = this.#scheduler
    const { lane } = request
    const outcomes = new Map<Key, RebuildOutcome>()
    if (!scheduler.isFailing(lane) && scheduler.getQueueLength(lane) < maxActors) {
      const acknowledge = (key: Key, outcome: RebuildOutcome) => void outcomes.set(key, outcome)
      const message = { ...request, sections: getSectionSet(this.view, sections), acknowledge }
      const distinctKeys = new Set(keys)
      for (const key of distinctKeys) this.tell(key, message)
      await scheduler.batchEnded.waitUntil(
        () => outcomes.size === distinctKeys.size || scheduler.isFailing(lane),
        signal,
      )
    }
    return keys.map((key) => outcomes.get(key) ?? { status: 'busy' })
  }

  async #runBatch(batch: readonly Actor[], lane: Lane): Promise<void> {
    const { env, metrics, rebuilder, scheduleRetries } = this.#dependencies
    const isInBatch = (actor: Actor) => this.#runningBatches.get(actor) === batch
    const startedAtMs = env.now()
    const finishRebuild = (actor: Actor, { outcome, stamps }: RebuildResult, endedAtMs: number) => {
      metrics.recordRebuild(this.view, actor.inFlightMailbox as Mailbox, outcome, endedAtMs)
      actor.finishRebuild(outcome, stamps, startedAtMs, endedAtMs)
    }
    const tasks = batch.map((actor) => {
      this.#runningBatches.set(actor, batch)
      return { key: actor.key, mailbox: actor.startRebuild(), stamps: actor.retainedState.stamps }
    })

    try {
      const results = await rebuilder.rebuild(this.view, tasks, lane)
      const endedAtMs = env.now()
      for (const [index, actor] of batch.entries()) {
        const result = results[index] as RebuildResult
        const hasConflict = result.outcome.status === 'contended'
        if (hasConflict) metrics.recordConflict(this.view, lane)
        if (!isInBatch(actor)) continue
        if (hasConflict) actor.reportConflict()
        else finishRebuild(actor, result, endedAtMs)
      }

      const contended = this.#actorsToMarkOwed.splice(0)
      if (contended.length > 0) await this.#markOwed(contended.map(({ key }) => key))
      for (const actor of contended.filter(isInBatch))
        finishRebuild(actor, results[batch.indexOf(actor)] as RebuildResult, env.now())
    } catch (error) {
      for (const actor of batch.filter(isInBatch)) actor.abortRebuild()
      throw error
    } finally {
      if (this.#keysToRetry.length > 0) scheduleRetries(this.view, this.#keysToRetry.splice(0))
    }
  }

  /** The process that keeps winning the compare-and-set sees the marker, and rebuilds in full. */
  async #markOwed(keys: readonly Key[]): Promise<void> {
    const { env, store } = this.#dependencies
    await Promise.all(
      this.view.outputs.map((output) =>
        store.getCollection(this.view, output).markOwed(keys, env.generateId()),
      ),
    )
  }

  #passivate(actor: Actor): void {
    const { key, lane, retainedState } = actor
    this.#runningBatches.delete(actor)
    this.activeActors.delete(key)
    // A sweep visits every key once, and must not evict the hot keys.
    if (isUrgentLane(lane) || this.passivatedActors.size < MAX_PASSIVATED_ACTORS)
      this.passivatedActors.set(key, retainedState)
  }
}

/** By view name. */
export type ActorSystems = ReadonlyMap<string, ActorSystem>
