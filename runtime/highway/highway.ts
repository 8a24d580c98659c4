import { EventEmitter } from 'node:events'
import { ThorError } from '../../actors/core/error.ts'
import type { Key } from '../../actors/core/key.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import {
  type HighwayJobRecord,
  type HighwayJobStatus,
  type HighwayRequestRecord,
  JOB_FORMAT,
  type KeyOutcomeRecord,
} from '../ports/job-records.ts'
import { isFinished, type JobQueue, type JobQueues, type NewJob } from '../ports/jobs.ts'
import type { Store } from '../ports/store.ts'
import { HighwayRepository } from './highway-repository.ts'

export const HIGHWAY_QUEUE = 'highway'
export const DEFAULT_PRIORITY = 100
const PINNED_PRIORITY = 200
/** A fallback, since the notification that a job finished may be lost. */
const STATUS_POLL_INTERVAL_MS = 100
const RECONCILE_PAGE_SIZE = 1000
const WAITING: HighwayJobStatus = { state: 'waiting' }

export interface HighwayOptions {
  readonly priority?: number
  readonly reason?: string
}

interface Dependencies {
  readonly env: Environment
  readonly jobs: JobQueues
  readonly store: Pick<Store, 'records'>
}

/**
 * The priority queue, for full rebuilds that wait behind no backlog and do not depend on Kafka.
 * The store records each accepted request and the queue only schedules it, so a lost job can be recreated.
 */
export class Highway {
  readonly #env: Environment
  readonly #queue: JobQueue<HighwayJobRecord, readonly KeyOutcomeRecord[]>
  readonly #repository: HighwayRepository
  /** Emits the id of each finished job. Created by the first caller that waits. */
  #finishedJobs: EventEmitter | undefined

  constructor({ env, jobs, store: { records } }: Dependencies) {
    this.#env = env
    this.#queue = jobs.getQueue(HIGHWAY_QUEUE)
    this.#repository = new HighwayRepository({
      env,
      requests: records.highwayRequests,
      results: records.highwayResults,
    })
  }

  /** Returns the job's id once the request is durable. */
  async enqueue(view: View, keys: readonly Key[], options: HighwayOptions = {}): Promise<string> {
    const request = await this.#addJob(view, keys, options)
    await this.#acceptRequest(request)
    return request.id
  }

  /** Like `enqueue`, but first waits up to `waitMs`. A job that finishes in that time needs no record. */
  async enqueueAndWait(
    view: View,
    keys: readonly Key[],
    options: HighwayOptions,
    waitMs: number,
  ): Promise<{ id: string } & HighwayJobStatus> {
    const request = await this.#addJob(view, keys, options)
    const { id } = request
    const readStatus = () => this.#readStatusOrRecreateJob(request)
    // If the queue has become unavailable, the record still gets the request carried out.
    const status = await this.#waitForJob(id, waitMs, readStatus).catch(() => WAITING)
    if (!isFinished(status)) await this.#acceptRequest(request)
    return { id, ...status }
  }

  /** A pinned key may change thousands of times per second, so its jobs are deduplicated, and not recorded. */
  async enqueuePinned(view: View, keys: readonly Key[]): Promise<void> {
    await this.#queue.add(
      keys.map(
        (key): NewJob<HighwayJobRecord> => ({
          data: { ...this.#createJob(view, [key]), reason: 'pinned', pinned: true },
          priority: PINNED_PRIORITY,
          deduplication: { id: `${view.name}/${key}`, rerun: true },
        }),
      ),
    )
  }

  /** Waits up to `waitMs` for the job to finish. */
  getStatus(id: string, waitMs = 0): Promise<HighwayJobStatus | undefined> {
    const readRecordedStatus = () =>
      this.#repository.getStatus(id).catch(throwStoreOutage('The status of the job is unknown.'))
    return this.#waitForJob(id, waitMs, async () => (await this.#queue.getStatus(id)) ?? readRecordedStatus())
  }

  /** Recreates the jobs that the queue has lost, and records the results of those that have finished. */
  async reconcileJobs(): Promise<void> {
    for (let hasMore = true; hasMore;) {
      const requests = await this.#repository.listRequests(RECONCILE_PAGE_SIZE)
      const jobs = await Promise.all(
        requests.map(async (request) => ({
          id: request.id,
          status: await this.#readStatusOrRecreateJob(request),
        })),
      )
      const finishedJobs = jobs.filter(({ status }) => isFinished(status))
      await this.#repository.saveResults(finishedJobs)
      hasMore = requests.length === RECONCILE_PAGE_SIZE && finishedJobs.length > 0
    }
  }

  pruneResults(): Promise<void> {
    return this.#repository.pruneResults()
  }

  /** Requests never merge, because a running job may have read the source too early. */
  async #addJob(
    view: View,
    keys: readonly Key[],
    { priority = DEFAULT_PRIORITY, reason }: HighwayOptions,
  ): Promise<HighwayRequestRecord> {
    const job = { ...this.#createJob(view, [...new Set(keys)]), reason }
    const [id] = await this.#queue.add([{ data: job, priority, retainResult: true }])
    return { id: id as string, priority, job }
  }

  #acceptRequest(request: HighwayRequestRecord): Promise<void> {
    return this.#repository
      .saveRequest(request)
      .catch(throwStoreOutage('The request may still run, but is not recorded.'))
  }

  async #readStatusOrRecreateJob({ id, priority, job }: HighwayRequestRecord): Promise<HighwayJobStatus> {
    const status = await this.#queue.getStatus(id)
    if (!status) await this.#queue.add([{ id, data: job, priority, retainResult: true }])
    return status ?? WAITING
  }

  async #waitForJob<Status extends HighwayJobStatus | undefined>(
    id: string,
    waitMs: number,
    readStatus: () => Promise<Status>,
  ): Promise<Status> {
    for (const deadlineMs = this.#env.now() + waitMs; this.#env.now() < deadlineMs;) {
      const finished = new AbortController()
      const onFinished = () => finished.abort(null)
      const finishedJobs = this.#subscribeToFinishedJobs().on(id, onFinished)
      try {
        const status = await readStatus()
        if (!status || isFinished(status)) return status
        await this.#env.sleep(STATUS_POLL_INTERVAL_MS, finished.signal)
      } finally {
        finishedJobs.off(id, onFinished)
      }
    }
    return readStatus()
  }

  #subscribeToFinishedJobs(): EventEmitter {
    if (!this.#finishedJobs) this.#queue.onJobFinished((id) => this.#finishedJobs?.emit(id))
    this.#finishedJobs ??= new EventEmitter().setMaxListeners(0)
    return this.#finishedJobs
  }

  #createJob(view: View, keys: readonly Key[]): HighwayJobRecord {
    return { format: JOB_FORMAT, view: view.name, keys, atMs: this.#env.now(), outcomes: [] }
  }
}

/** Callers attribute any other failure to the queue. */
const throwStoreOutage =
  (consequence: string) =>
  (cause: unknown): never => {
    throw new ThorError('unavailable', `The store is not available. ${consequence} Try again shortly.`, {
      cause,
    })
  }
