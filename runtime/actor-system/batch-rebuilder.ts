import type { Key } from '../../actors/core/key.ts'
import type { Stamp, Stamps } from '../../actors/core/stamp.ts'
import { type SourceReadResult, UNKNOWN_TIME } from '../../actors/document/build.ts'
import { getChangedFields, getRebuildOutcome, type RebuildOutcome } from '../../actors/document/outcome.ts'
import { getAffectedOutputs, type OutputPlan, planRebuild } from '../../actors/document/plan.ts'
import { RebuildError } from '../../actors/document/rebuild-error.ts'
import {
  type ConditionalWrite,
  composeFailure,
  composeWrite,
  type RebuildAttempt,
} from '../../actors/document/write.ts'
import { isUrgentLane, type Lane, type Mailbox } from '../../actors/lifecycle/mailbox.ts'
import type { Output } from '../../actors/view/output.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { Metrics } from '../observability/metrics.ts'
import type { DocumentStore } from '../ports/store.ts'
import { getCacheKey, type SharedCache } from '../read-path/shared-cache.ts'
import type { SourceReader } from '../sources/source-reader.ts'
import { ClockStepAlarm } from './clock-step-alarm.ts'
import { OriginalDocuments } from './original-documents.ts'

export interface RebuildTask {
  readonly key: Key
  readonly mailbox: Mailbox
  /** Cached from the actor's last writes. */
  readonly stamps: Stamps
}

export interface RebuildResult {
  /** `contended` if any write of this attempt lost its compare-and-set. */
  readonly outcome: RebuildOutcome
  readonly stamps: Stamps
}

interface RunningRebuild extends RebuildTask {
  readonly stamps: (Stamp | null | undefined)[]
  readonly appliedWrites: ConditionalWrite[]
  readonly lostWrites: ConditionalWrite[]
}

interface PendingWrite {
  readonly rebuild: RunningRebuild
  readonly plan: OutputPlan
  readonly attempt: RebuildAttempt
  readonly write: ConditionalWrite
}

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly sourceReader: SourceReader
  readonly sharedCache: SharedCache
  readonly metrics: Metrics
  readonly maxRetries: number
}

/** Runs the rebuild protocol for a batch of keys. It is the only code that writes the content of documents. */
export class BatchRebuilder {
  readonly #dependencies: Dependencies
  readonly #originalDocuments: OriginalDocuments
  readonly #clockStepAlarm: ClockStepAlarm

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
    this.#originalDocuments = new OriginalDocuments(dependencies.store)
    this.#clockStepAlarm = new ClockStepAlarm(dependencies)
  }

  /**
   * The revisions are read before the source, so a write based on an older read of the source always
   * loses its compare-and-set. Returns a result for each task. If it rejects, every outcome is unknown.
   */
  async rebuild(view: View, tasks: readonly RebuildTask[], lane: Lane): Promise<RebuildResult[]> {
    const rebuilds = tasks.map(
      ({ key, mailbox, stamps }): RunningRebuild => ({
        key,
        mailbox,
        stamps: [...stamps],
        appliedWrites: [],
        lostWrites: [],
      }),
    )

    // 1. Read the revisions. The first read may find an owed document, which affects every output. The second reads those.
    await this.#loadMissingStamps(view, rebuilds)
    await this.#loadMissingStamps(view, rebuilds)
    // 2. Read the sources, and build the documents.
    const pendingWrites = await this.#readAndCompose(view, rebuilds, lane)
    // 3. Compare and set, even where nothing changed.
    const writesByOutput = Map.groupBy(pendingWrites, ({ plan }) => plan.output)
    await Promise.all([...writesByOutput].map(([output, writes]) => this.#writeOutput(view, output, writes)))
    // 4. Invalidate the cache. Only then may the actors acknowledge their messages.
    await this.#dependencies.sharedCache.invalidate(tasks.flatMap((task) => getStaleCacheKeys(view, task)))

    return rebuilds.map(({ appliedWrites, lostWrites, stamps }) =>
      lostWrites.length === 0
        ? { outcome: getRebuildOutcome(appliedWrites), stamps }
        : {
            outcome: { status: 'contended', changed: getChangedFields([...appliedWrites, ...lostWrites]) },
            stamps: [],
          },
    )
  }

  async #loadMissingStamps(view: View, rebuilds: readonly RunningRebuild[]): Promise<void> {
    await Promise.all(
      view.outputs.map(async (output) => {
        const missing = rebuilds.filter(
          ({ mailbox, stamps }) =>
            stamps[output.index] === undefined &&
            getAffectedOutputs(view, mailbox.sections, stamps).includes(output),
        )
        if (missing.length === 0) return
        const stored = await this.#dependencies.store
          .getCollection(view, output)
          .readStamps(missing.map(({ key }) => key))
        for (const { key, stamps } of missing) stamps[output.index] = stored.get(key) ?? null
      }),
    )
  }

  /** A separate method, so that the rows can be garbage-collected while the writes are in flight. */
  async #readAndCompose(
    view: View,
    rebuilds: readonly RunningRebuild[],
    lane: Lane,
  ): Promise<PendingWrite[]> {
    const { env, sourceReader } = this.#dependencies
    const plans = rebuilds.map((rebuild) => ({
      key: rebuild.key,
      rebuild,
      ...planRebuild(view, rebuild.mailbox.sections, rebuild.stamps),
    }))
    const [results] = await Promise.all([
      sourceReader.read(view, plans, isUrgentLane(lane) ? 'urgent-rebuild' : 'background-rebuild'),
      this.#originalDocuments.load(view, rebuilds),
    ])

    const revision = env.generateId()
    const writtenAt = new Date(env.now())
    return plans.flatMap(({ key, rebuild, outputPlans }) => {
      const { priorityMessage, messages } = rebuild.mailbox
      const result = results.get(key) as SourceReadResult
      const attempt: RebuildAttempt = {
        key,
        revision,
        writtenAt,
        sourceTime: result.now === UNKNOWN_TIME ? writtenAt : result.now,
        cause: priorityMessage.cause,
        isRetry: messages.some(({ cause }) => cause === 'retry'),
      }
      return outputPlans.map((plan) => ({
        rebuild,
        plan,
        attempt,
        write: this.#originalDocuments.correctChangedFields(
          rebuild.mailbox,
          plan.output,
          this.#composeWrite(view, plan, result, attempt),
        ),
      }))
    })
  }

  #composeWrite(
    view: View,
    plan: OutputPlan,
    result: SourceReadResult,
    attempt: RebuildAttempt,
  ): ConditionalWrite {
    try {
      if (result.error) throw result.error
      return composeWrite(view, plan, result, attempt)
    } catch (cause) {
      const error = cause instanceof RebuildError ? cause : new RebuildError('write', plan.output.name, cause)
      return composeFailure(plan, error, attempt, this.#dependencies.maxRetries)
    }
  }

  /** Marks a document that the store rejects as owed. If the store rejects even that, it is an outage. */
  async #writeOutput(view: View, output: Output, pendingWrites: readonly PendingWrite[]): Promise<void> {
    const rejected = await this.#applyWrites(view, output, pendingWrites)
    if (rejected.length === 0) return
    const failureWrites = rejected.map(({ pending, error }) => {
      const failure = new RebuildError('write', output.name, error, pending.write.stamp.wakeAt)
      return {
        ...pending,
        write: composeFailure(pending.plan, failure, pending.attempt, this.#dependencies.maxRetries),
      }
    })
    const [rejectedFailureWrite] = await this.#applyWrites(view, output, failureWrites)
    if (rejectedFailureWrite) throw rejectedFailureWrite.error
  }

  /** Returns the writes that the store rejected for a reason other than a conflict. */
  async #applyWrites(view: View, output: Output, pendingWrites: readonly PendingWrite[]) {
    const { store, metrics } = this.#dependencies
    const rejections = await store
      .getCollection(view, output)
      .writeDocuments(pendingWrites.map(({ write }) => write))
    const labels = { view: view.name, output: output.name }
    metrics.writes.inc(labels, pendingWrites.length - rejections.size)
    const rejected: { pending: PendingWrite; error: Error }[] = []
    for (const pending of pendingWrites) {
      const { rebuild, plan, attempt, write } = pending
      const rejection = rejections.get(write.key)
      if (rejection === 'conflict') rebuild.lostWrites.push(write)
      else if (rejection) rejected.push({ pending, error: rejection })
      else {
        rebuild.appliedWrites.push(write)
        rebuild.stamps[output.index] = write.stamp
        if (!plan.previous || !write.isReplacement) continue
        if (plan.previous.live && !write.stamp.live) metrics.removals.inc(labels)
        this.#clockStepAlarm.checkReplacedStamp(view, plan.previous, attempt)
      }
    }
    return rejected
  }
}

/**
 * Includes unchanged documents, because an earlier attempt may have written and then failed to invalidate.
 * An actor without stamps cannot know which outputs that attempt wrote, so it invalidates all of them.
 */
function getStaleCacheKeys(view: View, { key, mailbox, stamps }: RebuildTask): string[] {
  const affected = getAffectedOutputs(view, mailbox.sections, stamps)
  const outputs = affected.every(({ index }) => stamps[index] !== undefined) ? affected : view.outputs
  return outputs.filter(({ cache }) => cache).map((output) => getCacheKey(output, key))
}
