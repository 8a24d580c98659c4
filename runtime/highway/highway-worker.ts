import type { Key } from '../../actors/core/key.ts'
import { getView } from '../../actors/view/accessors.ts'
import type { View } from '../../actors/view/view.ts'
import type { RebuildDispatcher } from '../actor-system/rebuild-dispatcher.ts'
import type { Environment } from '../base/environment.ts'
import { pollUntil } from '../base/timeout.ts'
import type { HighwayJobRecord, KeyOutcomeRecord } from '../ports/job-records.ts'
import type { JobOutcome } from '../ports/jobs.ts'
import type { DocumentStore } from '../ports/store.ts'
import { getOwedMarker, readViewStamps } from '../state/stamps.ts'
import type { JobRunner } from '../supervision/job-runner.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'
import { HIGHWAY_QUEUE, type Highway } from './highway.ts'

const JOB_CONCURRENCY = 32
const BUSY_DELAY_MS = 100
/** How long to wait for the owner of a contended key to rebuild it, before the job is requeued. */
const CONTENDED_TIMEOUT_MS = 1000
const CONTENDED_POLL_INTERVAL_MS = 5
const RECONCILE_INTERVAL_MS = 2000
const PRUNE_INTERVAL_MS = 60_000

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly highway: Highway
  readonly supervisor: TaskSupervisor
  readonly jobRunner: JobRunner
  readonly dispatcher: RebuildDispatcher
  readonly views: readonly View[]
}

/** Runs Highway jobs. A job is requeued with its remaining keys until each has an outcome. */
export class HighwayWorker {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async run(signal: AbortSignal): Promise<void> {
    const { highway, supervisor, jobRunner } = this.#dependencies
    await Promise.all([
      jobRunner.run(HIGHWAY_QUEUE, JOB_CONCURRENCY, (job: HighwayJobRecord) => this.#runJob(job), signal),
      supervisor.runPeriodically('highway jobs', RECONCILE_INTERVAL_MS, signal, () =>
        highway.reconcileJobs(),
      ),
      supervisor.runPeriodically('old highway results', PRUNE_INTERVAL_MS, signal, () =>
        highway.pruneResults(),
      ),
    ])
  }

  async #runJob(job: HighwayJobRecord): Promise<JobOutcome<HighwayJobRecord, readonly KeyOutcomeRecord[]>> {
    const { dispatcher, views } = this.#dependencies
    const { keys, reason, pinned, atMs } = job
    const view = getView(views, job.view)
    const responses = await dispatcher.dispatch(view, {
      keys,
      sections: null,
      lane: 'highway',
      cause: 'highway',
      reason,
      pinned,
      atMs,
    })
    // The owner repairs a contended key, so only the writes that were lost here know what was wrong with it.
    const changedFields = new Map(job.changedFields)
    const mergeChangedFields = (key: Key, changed: readonly string[] = []) => [
      ...new Set([...(changedFields.get(key) ?? []), ...changed]),
    ]
    const contendedKeys: Key[] = []
    for (const [key, response] of responses) {
      if (response.status !== 'contended') continue
      contendedKeys.push(key)
      changedFields.set(key, mergeChangedFields(key, response.changed))
    }
    for (const [key, live] of await this.#waitForOwner(view, contendedKeys))
      responses.set(key, { status: 'rebuilt', live, changed: [] })

    const outcomes = [...job.outcomes]
    const remainingKeys: Key[] = []
    for (const key of keys) {
      const response = responses.get(key)
      if (!response || response.status === 'busy' || response.status === 'contended') remainingKeys.push(key)
      else if (response.status !== 'rebuilt') outcomes.push({ key, ...response })
      else outcomes.push({ key, ...response, changed: mergeChangedFields(key, response.changed) })
    }
    if (remainingKeys.length === 0) return { result: outcomes }
    const data = { ...job, keys: remainingKeys, outcomes, changedFields: [...changedFields] }
    return { requeueAfterMs: BUSY_DELAY_MS, data }
  }

  /**
   * Returns whether each key is live, for those that their owner rebuilds in time. A contended key is marked
   * as owed, and only a full rebuild that reads the source later clears that marker.
   */
  async #waitForOwner(view: View, keys: readonly Key[]): Promise<Map<Key, boolean>> {
    const { env, store } = this.#dependencies
    const livenessByKey = new Map<Key, boolean>()
    if (keys.length === 0) return livenessByKey
    const options = { deadlineMs: env.now() + CONTENDED_TIMEOUT_MS, intervalMs: CONTENDED_POLL_INTERVAL_MS }
    await pollUntil(env, options, async () => {
      for (const [key, stamps] of await readViewStamps(store, view, keys)) {
        if (!getOwedMarker(stamps))
          livenessByKey.set(
            key,
            stamps.some(({ live }) => live),
          )
      }
      return livenessByKey.size === keys.length
    }).catch(() => {})
    return livenessByKey
  }
}
