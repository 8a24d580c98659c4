import type { CapturedTable } from '../../actors/cdc/captured-tables.ts'
import type { Source } from '../../actors/view/source.ts'
import type { Environment } from '../base/environment.ts'
import type { ChangeProducer, Interruption, ProducerObservation } from '../ports/change-producer.ts'
import type { ChangeLogStatus } from '../ports/change-source.ts'
import type { CheckpointStore } from '../state/checkpoint-store.ts'

/** Longer than an ordinary restart of a connector. Debezium waits 10 s before it retries after an error. */
export const OUTAGE_GRACE_MS = 30_000
/** A streaming connector that has published nothing for this long is taken to have no backlog. */
const IDLE_MS = 2000
const CHECKPOINT_KEY = 'observation'

interface Dependencies {
  readonly env: Environment
  readonly checkpoints: CheckpointStore
  readonly source: Source
  readonly producer: ChangeProducer
  /** Resolves once a sweep is certain to follow. */
  reportGap(interruption: Interruption): Promise<void>
}

/** Reports when the tool that writes a source's topics has stopped, and starts an epoch when it has skipped changes. */
export class ProducerMonitor {
  /** Undefined unless the last poll reached the source. */
  lastObservation: ProducerObservation | undefined
  readonly #dependencies: Dependencies
  readonly #checkpointId: string
  #outageSinceMs: number | undefined

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
    this.#checkpointId = `producer:${dependencies.source.name}`
  }

  /** Returns the reasons why the tool is not delivering every change. */
  async poll(tables: readonly CapturedTable[]): Promise<string[]> {
    const { env, producer, reportGap } = this.#dependencies
    this.lastObservation = undefined
    const stored = await this.#readCheckpoint()
    const observation = await producer.observe(stored, tables)
    this.lastObservation = observation
    const { checkpoint, interruption, outage, omissions } = observation
    if (checkpoint !== stored) await this.#writeCheckpoint(checkpoint)
    // A sweep that started before the tool streams again could miss a change that the tool misses too.
    if (interruption && !outage) {
      await reportGap(interruption)
      await this.#writeCheckpoint(interruption.nextCheckpoint)
    }
    this.#outageSinceMs = outage ? (this.#outageSinceMs ?? env.now()) : undefined
    const isOverdue = env.now() - (this.#outageSinceMs ?? Infinity) >= OUTAGE_GRACE_MS
    return [...(outage && isOverdue ? [outage] : []), ...omissions]
  }

  async getLogStatus(): Promise<ChangeLogStatus | undefined> {
    const log = await this.#getLog()
    return (
      log && {
        hasReader: log.hasReader,
        lagBytes: Math.max(0, Number(log.endPosition - log.confirmedPosition)),
      }
    )
  }

  /**
   * Returns a check of whether the tool has published every change committed before this call. A connector
   * confirms only up to its last message, so on an idle source the evidence is that `countMessages` is constant.
   */
  createCatchUpCheck(countMessages: () => Promise<number>): () => Promise<boolean> {
    const { env } = this.#dependencies
    let endPosition = 0n
    let sample: { messageCount: number; atMs: number } | undefined
    return async () => {
      if (sample && env.now() - sample.atMs < IDLE_MS) return false
      const log = await this.#getLog()
      if (!log) return true
      const previous = sample
      const isStreaming = log.hasReader && !log.isInterrupted
      // While the tool is not streaming, a count that equals no other only delays the next query.
      sample = { messageCount: isStreaming ? await countMessages() : Number.NaN, atMs: env.now() }
      if (!isStreaming) return false
      endPosition ||= log.endPosition
      return log.confirmedPosition >= endPosition || sample.messageCount === previous?.messageCount
    }
  }

  async #getLog() {
    return this.#dependencies.producer.getLog(await this.#readCheckpoint())
  }

  async #readCheckpoint(): Promise<string | undefined> {
    return (await this.#dependencies.checkpoints.getPositions(this.#checkpointId)).get(CHECKPOINT_KEY)
  }

  #writeCheckpoint(checkpoint: string): Promise<void> {
    return this.#dependencies.checkpoints.resetPositions(
      this.#checkpointId,
      new Map([[CHECKPOINT_KEY, checkpoint]]),
    )
  }
}
