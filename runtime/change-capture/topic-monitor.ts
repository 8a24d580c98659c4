import type { Environment } from '../base/environment.ts'
import type { Broker } from '../ports/broker.ts'
import type { Interruption, ProducerObservation, WriteCounter } from '../ports/change-producer.ts'
import { OUTAGE_GRACE_MS } from './producer-monitor.ts'

/** A write may be counted this long after its message has arrived. */
const COUNTER_DELAY_MS = 15_000
/** A session that stays busy reports its writes later still, but all at once. */
const MIN_UNMATCHED_POLLS = 3

interface Dependencies {
  readonly env: Environment
  readonly broker: Pick<Broker, 'hasTopic' | 'isCompacted'>
  /** The sum of the topics' end offsets. */
  countMessages(topics: readonly string[]): Promise<number>
  reportGap(interruption: Interruption): Promise<void>
}

/** What has happened to a table since the last message in its topics. */
interface Silence {
  readonly messageCount: number
  readonly sinceMs: number
  writeCount: number
  /** The number of polls that have found new writes. */
  unmatchedPolls: number
  /** When it became certain that a message is due, and the end of the log at that time. */
  due?: { readonly sinceMs: number; readonly position: bigint | undefined }
  /** Whether the producer has moved past a write without publishing it. */
  isSkipped?: boolean
}

/** Reports change topics that lack changes: those that are compacted, or silent while their table is written. */
export class TopicMonitor {
  readonly #dependencies: Dependencies
  readonly #silences = new Map<string, Silence>()

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Returns the problems of the topics, each with its fix. */
  async poll(topics: readonly string[], observation: ProducerObservation | undefined): Promise<string[]> {
    const { broker } = this.#dependencies
    const problems: string[] = []
    for (const topic of topics) {
      if (!(await broker.hasTopic(topic)) || !(await broker.isCompacted(topic))) continue
      problems.push(
        `Topic "${topic}" is compacted, which can remove a change before Thor reads it. Set its cleanup.policy to delete.`,
      )
    }
    if (!observation) return problems
    for (const counter of observation.writeCounters) {
      if (!(await this.#isOverdue(counter, observation))) continue
      problems.push(
        `Table ${counter.table} was written, but no message has reached topic "${counter.topics[0]}". Check that the connector is not paused or lagging, and check its topic.prefix, table.include.list and skipped.operations.`,
      )
    }
    return problems
  }

  async #isOverdue(
    { table, topics, count }: WriteCounter,
    { log, outage }: ProducerObservation,
  ): Promise<boolean> {
    const { env, countMessages, reportGap } = this.#dependencies
    const messageCount = await countMessages(topics)
    const nowMs = env.now()
    const silence = this.#silences.get(table)
    if (silence?.messageCount !== messageCount) {
      if (silence?.isSkipped)
        await reportGap({ cause: `the connector did not publish the table ${table}.`, isLoss: true })
      this.#silences.set(table, { messageCount, sinceMs: nowMs, writeCount: count, unmatchedPolls: 0 })
      return false
    }

    const hasNewWrites = count > silence.writeCount
    silence.writeCount = count
    // `ProducerMonitor` reports the outage, and repairs what it loses.
    if (outage) {
      Object.assign(silence, { unmatchedPolls: 0, due: undefined })
      return false
    }
    const isEmpty = messageCount === 0
    if (hasNewWrites && (isEmpty || nowMs - silence.sinceMs > COUNTER_DELAY_MS)) silence.unmatchedPolls++
    if (silence.unmatchedPolls < (isEmpty ? 1 : MIN_UNMATCHED_POLLS)) return false
    silence.due ??= { sinceMs: nowMs, position: log?.endPosition }
    const { sinceMs, position } = silence.due
    if (nowMs - sinceMs < OUTAGE_GRACE_MS) return false
    silence.isSkipped ||= log && position !== undefined && log.confirmedPosition >= position
    return true
  }
}
