import { LRUCache } from 'lru-cache'
import { getErrorMessage } from '../../../actors/core/error.ts'
import { AsyncCondition } from '../../base/async-condition.ts'
import type { Environment } from '../../base/environment.ts'
import type { JobOutcome, JobQueue, JobQueues, JobStatus, NewJob } from '../../ports/jobs.ts'

const MAX_RETAINED_RESULTS = 10_000
const TIMESTAMP_LENGTH = 13

interface Job<Data> extends NewJob<Data> {
  readonly id: string
  data: Data
  failureCount: number
  dueAtMs: number
  isActive: boolean
  /** A duplicate request that arrived while this job was active. It is added when this job finishes. */
  rerunRequest?: NewJob<Data>
}

/** Job data and results are serialized as JSON, as in Redis. */
const cloneAsJson = <T>(value: T): T => JSON.parse(JSON.stringify(value))

export class MemoryJobQueues implements JobQueues {
  readonly #env: Environment
  readonly #queues = new Map<string, unknown>()

  constructor(env: Environment) {
    this.#env = env
  }

  getQueue<Data, Result>(name: string): JobQueue<Data, Result> {
    const queue = this.#queues.getOrInsertComputed(name, () => new MemoryJobQueue(this.#env))
    return queue as JobQueue<Data, Result>
  }
}

class MemoryJobQueue<Data, Result> implements JobQueue<Data, Result> {
  readonly #env: Environment
  /** Keyed by deduplication id, or by job id if there is none. In enqueue order. */
  readonly #unfinishedJobs = new Map<string, Job<Data>>()
  readonly #retainedResults = new LRUCache<string, JobStatus<Result>>({
    maxSize: MAX_RETAINED_RESULTS,
    sizeCalculation: () => 1,
  })
  readonly #stateChanged = new AsyncCondition()
  readonly #listeners: ((id: string) => void)[] = []
  #changeCount = 0

  constructor(env: Environment) {
    this.#env = env
  }

  async add(jobs: readonly NewJob<Data>[]): Promise<string[]> {
    return jobs.map((job) => this.#addJob(job))
  }

  async getStatus(id: string): Promise<JobStatus<Result> | undefined> {
    const job = this.#unfinishedJobs.get(id) ?? this.#unfinishedJobs.values().find((other) => other.id === id)
    return job ? { state: job.isActive ? 'active' : 'waiting' } : this.#retainedResults.get(id)
  }

  onJobFinished(listener: (id: string) => void): void {
    this.#listeners.push(listener)
  }

  async hasDueJobs(): Promise<boolean> {
    return this.#unfinishedJobs
      .values()
      .some(({ isActive, dueAtMs }) => !isActive && dueAtMs <= this.#env.now())
  }

  async process(
    concurrency: number,
    handler: (data: Data) => Promise<JobOutcome<Data, Result>>,
    signal: AbortSignal,
  ): Promise<void> {
    const activeRuns = new Set<Promise<unknown>>()
    while (!signal.aborted) {
      const lastChangeCount = this.#changeCount
      const nowMs = this.#env.now()
      const waitingJobs = [...this.#unfinishedJobs.values()].filter(({ isActive }) => !isActive)
      const dueJobs = waitingJobs
        .filter(({ dueAtMs }) => dueAtMs <= nowMs)
        .sort((a, b) => (a.priority ?? 1) - (b.priority ?? 1))
      for (const job of dueJobs.slice(0, concurrency - activeRuns.size)) {
        const run = this.#runJob(job, handler).finally(() => {
          activeRuns.delete(run)
          this.#notifyChange()
        })
        activeRuns.add(run)
      }
      const nextDueAtMs = waitingJobs.reduce(
        (earliestMs, { dueAtMs }) => (dueAtMs > nowMs ? Math.min(earliestMs, dueAtMs) : earliestMs),
        Infinity,
      )
      const timer = new AbortController()
      if (nextDueAtMs < Infinity)
        void this.#env
          .sleep(nextDueAtMs - nowMs, timer.signal)
          .then(() => timer.signal.aborted || this.#notifyChange())
      await this.#stateChanged.waitUntil(() => this.#changeCount !== lastChangeCount, signal)
      timer.abort(null)
      await this.#env.sleep(0)
    }
    await Promise.all(activeRuns)
  }

  #addJob(request: NewJob<Data>): string {
    const { id = `${this.#env.now().toFixed().padStart(TIMESTAMP_LENGTH, '0')}-${this.#env.generateId()}` } =
      request
    if (this.#unfinishedJobs.has(id) || this.#retainedResults.has(id)) return id
    const duplicate = request.deduplication && this.#unfinishedJobs.get(request.deduplication.id)
    if (duplicate) {
      if (duplicate.isActive && request.deduplication?.rerun) duplicate.rerunRequest = request
      return duplicate.id
    }
    const job = {
      ...request,
      data: cloneAsJson(request.data),
      id,
      failureCount: 0,
      dueAtMs: 0,
      isActive: false,
    }
    this.#enqueueJob(job, this.#getBackoffMs(job))
    return job.id
  }

  async #runJob(job: Job<Data>, handler: (data: Data) => Promise<JobOutcome<Data, Result>>): Promise<void> {
    job.isActive = true
    try {
      const outcome = await handler(job.data)
      if ('result' in outcome)
        return this.#finishJob(job, { state: 'done', result: cloneAsJson(outcome.result) })
      job.data = cloneAsJson(outcome.data ?? job.data)
      this.#enqueueJob(job, outcome.requeueAfterMs)
    } catch (error) {
      if (++job.failureCount < (job.backoff?.attempts ?? 1)) this.#enqueueJob(job, this.#getBackoffMs(job))
      else this.#finishJob(job, { state: 'failed', error: getErrorMessage(error) })
    }
  }

  #enqueueJob(job: Job<Data>, delayMs: number): void {
    const jobKey = job.deduplication?.id ?? job.id
    job.isActive = false
    job.dueAtMs = this.#env.now() + delayMs
    this.#unfinishedJobs.delete(jobKey)
    this.#unfinishedJobs.set(jobKey, job)
    this.#notifyChange()
  }

  #finishJob(job: Job<Data>, status: JobStatus<Result>): void {
    this.#unfinishedJobs.delete(job.deduplication?.id ?? job.id)
    if (job.rerunRequest) this.#addJob(job.rerunRequest)
    if (!job.retainResult) return
    this.#retainedResults.set(job.id, status)
    for (const listener of this.#listeners) {
      try {
        listener(job.id)
      } catch (error) {
        this.#env.log.warn({ jobId: job.id, error: getErrorMessage(error) }, 'A job listener failed.')
      }
    }
  }

  #getBackoffMs({ backoff, failureCount }: Job<Data>): number {
    return backoff ? backoff.delayMs * 2 ** failureCount * (1 - this.#env.random() / 2) : 0
  }

  #notifyChange(): void {
    this.#changeCount++
    this.#stateChanged.notifyAll()
  }
}
