import type { Source } from '../../actors/view/source.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'
import type { CaptureState, LogCursor, SchemaChange, SourceCheckpoint } from '../ports/change-source.ts'
import { type SourceDiagnostic, throwOnErrors } from '../ports/source-diagnostic.ts'
import type { CheckpointStore } from '../state/checkpoint-store.ts'
import { getSourceStreamId } from '../state/stream-ids.ts'
import type { RecoveryScheduler } from './recovery-scheduler.ts'

/** Stored as the coverage while the capture may be missing changes. */
const UNSAFE_COVERAGE = 'unsafe'
const UNSAFE_COVERAGE_GAP = 'the watched tables temporarily omitted columns that the routes need.'
const MAX_LISTED_CAUSES = 5

export const STREAMING_STARTED = 'Streaming began.'

interface Dependencies {
  readonly checkpoints: CheckpointStore
  readonly health: HealthRegistry
  readonly source: Source
  readonly recoveries: RecoveryScheduler
}

interface VerifyOptions {
  /** The cause of the source's first epoch. */
  readonly initialCause: string
  /** Where a new epoch starts, for a source that has positions. */
  readonly position?: string
}

/** Stores one source's checkpoint, and requests a recovery whenever documents may have missed a change. */
export class SourceCheckpointer {
  readonly #dependencies: Dependencies
  readonly #streamId: string
  readonly #schemaId: string
  readonly #queriesPart: string

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
    this.#streamId = getSourceStreamId(dependencies.source)
    this.#schemaId = `schema:${dependencies.source.name}`
    this.#queriesPart = `queries of ${dependencies.source.name}`
  }

  /** Without its `schema`, which only `verifyContinuity` needs. */
  async readCheckpoint(): Promise<SourceCheckpoint> {
    return Object.fromEntries(await this.#dependencies.checkpoints.getPositions(this.#streamId))
  }

  /**
   * Returns the checkpoint if the capture continues from it. Otherwise requests a new epoch, replaces the
   * checkpoint and returns undefined. Inspect `state` before this call: a checkpoint that was read first
   * would look behind the log if another process advanced both in between.
   */
  async verifyContinuity(
    state: CaptureState,
    { initialCause, position }: VerifyOptions,
  ): Promise<SourceCheckpoint | undefined> {
    const { checkpoints, health, recoveries } = this.#dependencies
    const { coverage } = state
    const storedSchema = await this.#readSchema()
    const checkpoint = await this.readCheckpoint()
    const isInitial = (position === undefined ? checkpoint.coverage : checkpoint.position) === undefined
    const wasUnsafe = checkpoint.coverage === UNSAFE_COVERAGE
    const comparison = await state.compare({
      ...checkpoint,
      schema: storedSchema,
      ...(wasUnsafe && { coverage: undefined }),
    })
    const { layout, schema, changes = [], hasNewTables = coverage !== checkpoint.coverage } = comparison
    const gap = isInitial ? undefined : wasUnsafe ? UNSAFE_COVERAGE_GAP : comparison.gap
    this.#reportQueryErrors(comparison.queryErrors ?? [])
    // Stale plans are rare, so a refusal stops neither the sweep nor the stream.
    await comparison
      .invalidatePlans?.()
      .catch((error) => health.reportFailure(this.#queriesPart, error, 'plans'))

    // A recovery is durable before the checkpoint is written, or a crash in between would hide its cause.
    if (isInitial) {
      await recoveries.request({ cause: initialCause, isLoss: false }, { awaitsTransactions: true })
      await this.#write({ coverage, layout })
      // Insert-only, so that a delayed write cannot move the position back, which would look like a gap.
      if (position !== undefined) await checkpoints.initializePosition(this.#streamId, 'position', position)
    } else if (gap) {
      await this.reportGap({ cause: gap, isLoss: true })
      state.acceptGap?.()
      // The stored commit may belong to a history that the server no longer has.
      await this.#write({ coverage, layout, ...(position !== undefined && { position, commit: '' }) })
    } else {
      if (hasNewTables)
        await recoveries.request(
          { cause: 'The watched tables changed.', isLoss: false },
          { awaitsTransactions: true },
        )
      if (changes.length > 0) await this.#recoverSections(changes)
      if (coverage !== checkpoint.coverage || layout !== checkpoint.layout)
        await this.#write({ coverage, layout })
    }
    if (schema !== undefined && schema !== storedSchema)
      await checkpoints.resetPositions(this.#schemaId, new Map([['schema', schema]]))
    await recoveries.startReady()
    return isInitial || gap || hasNewTables ? undefined : checkpoint
  }

  /** Whether `state` shows DDL for which no router has requested a sweep yet. It writes nothing. */
  async hasUnrecordedChanges(state: CaptureState): Promise<boolean> {
    const schema = await this.#readSchema()
    const { layout } = await this.readCheckpoint()
    const { changes = [] } = await state.compare({ coverage: state.coverage, layout, schema })
    return changes.length > 0
  }

  /** Requests a new epoch, which starts once the active transactions have ended. `cause` is the end of a sentence. */
  reportGap({ cause, isLoss }: { cause: string; isLoss: boolean }): Promise<void> {
    const { source, recoveries } = this.#dependencies
    const sentence = `Changes of "${source.name}" ${isLoss ? 'were lost' : 'may be missing'}: ${cause}`
    return recoveries.request({ cause: sentence, isLoss }, { awaitsTransactions: true })
  }

  /** Raises the alarm for a gap that `verifyContinuity` can record only once the new log exists. */
  reportMissingLog(awaitedTransactions: string): Promise<void> {
    const { checkpoints, source } = this.#dependencies
    return checkpoints.recordLoss(
      this.#streamId,
      `Changes of "${source.name}" were lost: its change log was dropped or invalidated.`,
      `The new log and the sweep wait for ${awaitedTransactions} to end.`,
    )
  }

  startEpoch(cause: string): Promise<void> {
    return this.#dependencies.checkpoints.startEpoch(this.#streamId, cause)
  }

  /** Compare-and-set. Returns false if another process has moved the position. */
  advancePosition(from: string, to: string): Promise<boolean> {
    return this.#dependencies.checkpoints.advancePosition(this.#streamId, 'position', from, to)
  }

  writeCursor(cursor: Partial<LogCursor>): Promise<void> {
    return this.#write(cursor)
  }

  /** Makes the next `verifyContinuity` record a gap. */
  async markUnsafe(): Promise<void> {
    const { coverage } = await this.readCheckpoint()
    if (coverage !== UNSAFE_COVERAGE) await this.#write({ coverage: UNSAFE_COVERAGE })
  }

  #recoverSections(changes: readonly SchemaChange[]): Promise<void> {
    const { source, recoveries } = this.#dependencies
    const losses = changes.filter(({ isLoss }) => isLoss)
    const isLoss = losses.length > 0
    const causes = [...new Set((isLoss ? losses : changes).map(({ cause }) => cause.replace(/\.$/, '')))]
    const summary = isLoss
      ? `Changes of "${source.name}" were lost`
      : `The schema of "${source.name}" changed`
    return recoveries.request(
      {
        cause: `${summary}: ${causes.slice(0, MAX_LISTED_CAUSES).join('; ')}.`,
        isLoss,
        sections: changes.map(({ view, section }) => ({ view, section })),
      },
      { awaitsTransactions: changes.some(({ hasUncapturedWrites }) => hasUncapturedWrites) },
    )
  }

  /** Streaming continues, so that the other sections stay current. */
  #reportQueryErrors(errors: readonly SourceDiagnostic[]): void {
    const { health, source } = this.#dependencies
    try {
      throwOnErrors(source, errors)
      health.reportRecovery(this.#queriesPart, 'schema')
    } catch (error) {
      health.reportFailure(this.#queriesPart, error, 'schema')
    }
  }

  async #readSchema(): Promise<string | undefined> {
    return (await this.#dependencies.checkpoints.getPositions(this.#schemaId)).get('schema')
  }

  #write(fields: SourceCheckpoint): Promise<void> {
    return this.#dependencies.checkpoints.resetPositions(this.#streamId, new Map(Object.entries(fields)))
  }
}
