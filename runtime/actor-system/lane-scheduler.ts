import type { Actor } from '../../actors/lifecycle/actor.ts'
import { isUrgentLane, LANES, type Lane } from '../../actors/lifecycle/mailbox.ts'
import { AsyncCondition } from '../base/async-condition.ts'
import type { Environment } from '../base/environment.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'

const NORMAL_LIMITS = { concurrency: 2, batchSize: 250 }
/** An urgent rebuild makes several round trips, and each may wait behind a batch of a lower lane. */
const THROTTLED_LIMITS = { concurrency: 1, batchSize: 50 }
/** Urgent requests arrive in bursts, so the lower lanes stay throttled for this long after each. */
const THROTTLE_DURATION_MS = 200

interface LaneState {
  /** Oldest first. */
  readonly queue: Set<Actor>
  loopCount: number
  runningBatchCount: number
  throttleLowerLanesUntilMs: number
  /** Whether the last batch failed as a whole, which means an outage. */
  isFailing: boolean
}

interface Dependencies {
  readonly env: Environment
  readonly health: HealthRegistry
  readonly viewName: string
  /** Must enqueue the actors again before it rejects. */
  readonly runBatch: (actors: readonly Actor[], lane: Lane) => Promise<void>
  readonly signal: AbortSignal
}

/** Queues scheduled actors by lane, and runs them in batches. It never waits for a batch to fill. */
export class LaneScheduler {
  /** Notified after every batch. */
  readonly batchEnded = new AsyncCondition()
  readonly #dependencies: Dependencies
  readonly #lanes = Object.fromEntries(
    LANES.map((lane): [Lane, LaneState] => [
      lane,
      {
        queue: new Set(),
        loopCount: 0,
        runningBatchCount: 0,
        throttleLowerLanesUntilMs: 0,
        isFailing: false,
      },
    ]),
  ) as Record<Lane, LaneState>

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  enqueue(actor: Actor): void {
    const state = this.#lanes[actor.lane]
    state.queue.add(actor)
    if (state.loopCount < NORMAL_LIMITS.concurrency) void this.#runLoop(actor.lane, state)
  }

  dequeue(actor: Actor): void {
    this.#lanes[actor.lane].queue.delete(actor)
  }

  getQueueLength(lane: Lane): number {
    return this.#lanes[lane].queue.size
  }

  isFailing(lane: Lane): boolean {
    return this.#lanes[lane].isFailing
  }

  /** Has no effect unless `lane` is urgent. */
  throttleLanesBelow(lane: Lane): void {
    this.#lanes[lane].throttleLowerLanesUntilMs = this.#dependencies.env.now() + THROTTLE_DURATION_MS
  }

  /** Every lane keeps some capacity, so throttling slows it down but never starves it. */
  #getLimits(lane: Lane): typeof NORMAL_LIMITS {
    const nowMs = this.#dependencies.env.now()
    for (const higherLane of LANES) {
      if (higherLane === lane || !isUrgentLane(higherLane)) break
      const { queue, throttleLowerLanesUntilMs } = this.#lanes[higherLane]
      if (queue.size > 0 || nowMs < throttleLowerLanesUntilMs) return THROTTLED_LIMITS
    }
    return NORMAL_LIMITS
  }

  async #runLoop(lane: Lane, state: LaneState): Promise<void> {
    const { env, health, viewName, runBatch, signal } = this.#dependencies
    const part = `${lane} lane of ${viewName}`
    state.loopCount++
    // Yield for one tick, so that messages that arrive together share a batch.
    await env.sleep(0)
    while (state.queue.size > 0 && !signal.aborted) {
      const { concurrency, batchSize } = this.#getLimits(lane)
      if (state.runningBatchCount >= concurrency) {
        // Sleep instead of returning: nothing restarts this loop when throttling ends.
        await env.sleep(THROTTLE_DURATION_MS, signal)
        continue
      }
      state.runningBatchCount++
      try {
        await runBatch(takeBatch(state.queue, batchSize), lane).finally(health.startWatchdog(part))
        state.isFailing = false
        health.reportRecovery(part)
        this.batchEnded.notifyAll()
      } catch (error) {
        state.isFailing = true
        this.batchEnded.notifyAll()
        if (!signal.aborted) await env.sleep(health.reportFailure(part, error), signal)
      }
      state.runningBatchCount--
    }
    if (--state.loopCount > 0) return
    // A more urgent lane may have taken over the actors that this lane failed on.
    state.isFailing = false
    health.reportRecovery(part)
  }
}

function takeBatch(queue: Set<Actor>, batchSize: number): Actor[] {
  const batch: Actor[] = []
  for (const actor of queue) {
    queue.delete(actor)
    if (batch.push(actor) === batchSize) break
  }
  return batch
}
