import type { Output } from '../../actors/view/output.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'
import type { DocumentChange, History } from '../ports/history.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { HistoryCheckpointRecord } from '../ports/records.ts'
import type { DocumentStore } from '../ports/store.ts'
import type { CheckpointStore } from '../state/checkpoint-store.ts'
import type { ClusterMembership } from '../state/cluster-membership.ts'
import { getHistoryStreamId } from '../state/stream-ids.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'
import type { FullLoadReconciler } from '../sweeps/full-load-reconciler.ts'
import { toHistoryEntries } from './history-entries.ts'

/** Follows a batch smaller than `FULL_SPEED_BATCH_SIZE`, so that a light load costs few calls per second. */
const POLL_INTERVAL_MS = 200
const FULL_SPEED_BATCH_SIZE = 100
/** An idle position is saved too, or the log's retention would eventually pass it. */
const IDLE_CHECKPOINT_INTERVAL_MS = 5000
/** How long recording waits for a first load. After that, the log might no longer retain the load's writes. */
const MAX_FIRST_LOAD_WAIT_MS = 60_000
const MAX_GAP_COUNT = 100
const GAP_OPTIONS = { alarm: 'history-gap', consequence: 'A sweep will record the current values.' }

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly records: RecordCollection<HistoryCheckpointRecord>
  readonly checkpoints: CheckpointStore
  readonly membership: ClusterMembership
  readonly sweeps: SweepRepository
  readonly fullLoads: FullLoadReconciler
  readonly health: HealthRegistry
  readonly supervisor: TaskSupervisor
  readonly sweepRate: number
}

/** Follows the store's change log of one output, and appends to its history. No rebuild waits for it. */
export class HistoryRecorder {
  readonly #dependencies: Dependencies
  readonly #view: View
  readonly #output: Output
  readonly #history: History
  /** Also its health part. */
  readonly #streamId: string
  /** In the format of `HistoryCheckpointRecord.covers`. */
  readonly #recordedFields: string

  constructor(view: View, output: Output, dependencies: Dependencies) {
    this.#dependencies = dependencies
    this.#view = view
    this.#output = output
    this.#history = dependencies.store.getHistory(view, output)
    this.#streamId = getHistoryStreamId(output)
    this.#recordedFields = String(output.history?.fields)
  }

  /** Creates the checkpoint before the first write, so a new output needs no second sweep. `run` reports a failure. */
  async prepare(): Promise<void> {
    await this.#getOrCreateCheckpoint().catch(() => {})
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#dependencies.supervisor.runPeriodically(
      this.#streamId,
      POLL_INTERVAL_MS,
      signal,
      async () => {
        if (!this.#isLeader()) return
        const checkpoint = await this.#getOrCreateCheckpoint()
        if (await this.#shouldWaitForFirstLoad(checkpoint)) return
        await this.#history.entries.prepare()
        await this.#seedMissingEntries(checkpoint)
        await this.#followLog(checkpoint, signal)
      },
    )
  }

  /** Only an optimization: concurrent recorders are safe. */
  #isLeader(): boolean {
    const { aliveMembers, self } = this.#dependencies.membership
    return (aliveMembers.find(({ roles }) => roles.includes('worker')) ?? self).id === self.id
  }

  async #shouldWaitForFirstLoad({ reachedMs }: HistoryCheckpointRecord): Promise<boolean> {
    const { env, fullLoads } = this.#dependencies
    if (env.now() - reachedMs > MAX_FIRST_LOAD_WAIT_MS) return false
    return (await fullLoads.getUnavailableOutputs()).loading.includes(this.#output.name)
  }

  async #getOrCreateCheckpoint(): Promise<HistoryCheckpointRecord> {
    const { env, store, records, checkpoints } = this.#dependencies
    const id = this.#output.name
    // Read the stream first: a concurrent process creates the checkpoint first, and the stream last.
    const hasStream = (await checkpoints.listStreams()).some((stream) => stream.id === this.#streamId)
    const [checkpoint] = await records.find({ id })
    if (checkpoint) {
      if (!hasStream) await checkpoints.startEpoch(this.#streamId, 'Recording began.')
      return checkpoint
    }
    if (hasStream)
      await checkpoints.recordGap(
        this.#streamId,
        `The history of ${id} is missing from its store, and restarts now.`,
        GAP_OPTIONS,
      )

    const position = await this.#history.log.getEndPosition()
    const isEmpty = (await store.getCollection(this.#view, this.#output).scanKeys({ limit: 1 })).length === 0
    const sinceMs = env.now()
    const initial = {
      position,
      reachedMs: sinceMs,
      sinceMs,
      gaps: [],
      covers: isEmpty ? this.#recordedFields : null,
    }
    await records.upsert([{ id, set: {}, initial }])
    return this.#getOrCreateCheckpoint()
  }

  /** A full rebuild puts the whole document in the log, so a sweep creates an entry for each key that lacks one. */
  async #seedMissingEntries({ id, position, covers }: HistoryCheckpointRecord): Promise<void> {
    const { records, sweeps, sweepRate } = this.#dependencies
    if (covers === this.#recordedFields) return
    await sweeps.start([
      {
        id: `history/${id}`,
        view: this.#view.name,
        cause: 'history',
        selector: { kind: 'all' },
        sections: null,
        lane: 'backfill',
        rate: sweepRate,
      },
    ])
    await records.update({ id, position }, { covers: this.#recordedFields })
  }

  async #followLog(initialCheckpoint: HistoryCheckpointRecord, signal: AbortSignal): Promise<void> {
    const { env, records, health } = this.#dependencies
    let checkpoint = initialCheckpoint
    let savedAtMs = env.now()
    for await (const batch of this.#history.log.follow(checkpoint.position)) {
      if (batch === 'lost') return this.#skipGap(checkpoint)
      const lastChange = batch.changes.at(-1)
      if (lastChange || env.now() - savedAtMs > IDLE_CHECKPOINT_INTERVAL_MS) {
        const lastEntry = (await this.#appendEntries(batch.changes)) ?? checkpoint.lastEntry
        // Checked after the append, or a loss just before it would be hidden. Without its checkpoint, the history restarts.
        if (await this.#hasLostEntries(checkpoint))
          return void (await records.remove([{ id: checkpoint.id, position: checkpoint.position }]))
        const reachedMs = lastChange?.at.getTime() ?? checkpoint.reachedMs
        const caughtUpMs = lastChange ? reachedMs : env.now()
        const update = { position: batch.position, reachedMs, caughtUpMs, lastEntry }
        // It fails if another process has advanced the checkpoint, or its store was restored.
        if (!(await records.update({ id: checkpoint.id, position: checkpoint.position }, update))) return
        checkpoint = { ...checkpoint, ...update }
        savedAtMs = env.now()
        health.reportRecovery(this.#streamId)
      }
      await env.sleep(batch.changes.length < FULL_SPEED_BATCH_SIZE ? POLL_INTERVAL_MS : 0, signal)
      if (signal.aborted || !this.#isLeader()) return
    }
  }

  /** Returns the last entry that it appended. */
  async #appendEntries(changes: readonly DocumentChange[]): Promise<HistoryCheckpointRecord['lastEntry']> {
    const [firstChange] = changes
    if (!firstChange) return undefined
    const { entries } = this.#history
    // An earlier attempt may have appended later entries, which must not be taken for previous ones.
    const previousEntries = await entries.findLatest(
      [...new Set(changes.map(({ key }) => key))],
      firstChange.sequence,
    )
    const newEntries = toHistoryEntries(changes, previousEntries)
    await entries.append(newEntries)
    const lastEntry = newEntries.at(-1)
    return lastEntry && { key: lastEntry.key, sequence: String(lastEntry.sequence) }
  }

  async #hasLostEntries({ lastEntry }: HistoryCheckpointRecord): Promise<boolean> {
    if (!lastEntry) return false
    const sequence = BigInt(lastEntry.sequence)
    const [entry] = await this.#history.entries.list(lastEntry.key, { before: sequence + 1n, limit: 1 })
    return entry?.sequence !== sequence
  }

  async #skipGap({ id, position, reachedMs, gaps }: HistoryCheckpointRecord): Promise<void> {
    const { env, records, checkpoints } = this.#dependencies
    await checkpoints.recordGap(
      this.#streamId,
      `The store's log no longer has the changes of ${id} since ${new Date(reachedMs).toISOString()}.`,
      GAP_OPTIONS,
    )
    const endPosition = await this.#history.log.getEndPosition()
    const gap = { fromMs: reachedMs, toMs: env.now() }
    await records.update(
      { id, position },
      {
        position: endPosition,
        reachedMs: gap.toMs,
        gaps: [...gaps, gap].slice(-MAX_GAP_COUNT),
        covers: null,
      },
    )
  }
}
