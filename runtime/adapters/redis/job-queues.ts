import { randomUUIDv7 } from 'node:crypto'
import { Queue as BullQueue, DelayedError, type Job, type JobsOptions, Worker } from 'bullmq'
import { Redis } from 'ioredis'
import { ThorError } from '../../../actors/core/error.ts'
import { waitForAbort } from '../../base/async-condition.ts'
import type { Environment } from '../../base/environment.ts'
import { withTimeout } from '../../base/timeout.ts'
import type { JobOutcome, JobQueue, JobQueues, JobStatus, NewJob } from '../../ports/jobs.ts'
import { getReconnectDelayMs, subscribeToChannel } from './connection.ts'

const CONNECT_TIMEOUT_MS = 5000
const COMMAND_TIMEOUT_MS = 2000
/** The job of a crashed worker is retried after about this long. */
const LOCK_DURATION_MS = 6000
const RESULT_RETENTION = { age: 3600, count: 10_000 }
/** The sorted-set score of a delayed job is its due time in milliseconds multiplied by this. */
const SCORES_PER_MS = 0x1000
const JOB_ID_PATTERN = /^[\da-f-]{36}$/

export class BullJobQueues implements JobQueues {
  readonly #env: Environment
  readonly #url: string
  readonly #prefix: string
  readonly #redis: Redis
  readonly #queues = new Map<string, BullQueue>()
  readonly #subscribers: Redis[] = []
  #lastError: Error | undefined

  constructor(env: Environment, url: string, namespace: string) {
    this.#env = env
    this.#url = url
    this.#prefix = namespace
    // By default, ioredis queues commands in memory for the whole of an outage.
    this.#redis = createConnection(url, { enableOfflineQueue: false, lazyConnect: true }).on(
      'error',
      (error) => {
        this.#lastError ??= error
      },
    )
  }

  /** Rejects if Redis is unreachable or its `maxmemory-policy` allows eviction. */
  async connect(): Promise<void> {
    await withTimeout(this.#env, CONNECT_TIMEOUT_MS, 'Connection to Redis', () =>
      this.#redis.connect(),
    ).catch((error) => {
      throw this.#lastError ?? error
    })
    const policy = /maxmemory_policy:(\S+)/.exec(await this.#redis.info('memory'))?.[1]
    if (policy === undefined || policy === 'noeviction') return
    throw new ThorError(
      'unsafe-redis',
      `Redis at THOR_REDIS_URL has maxmemory-policy "${policy}"; expected "noeviction", because eviction loses jobs. Run: CONFIG SET maxmemory-policy noeviction`,
    )
  }

  getQueue<Data, Result>(name: string): JobQueue<Data, Result> {
    return {
      add: async (jobs) => {
        if (jobs.length === 0) return []
        const bulkJobs = jobs.map((job) => ({ name, data: job.data, opts: this.#toJobOptions(job) }))
        return (await this.#callWithTimeout(name, (queue) => queue.addBulk(bulkJobs))).map(
          ({ id }) => id as string,
        )
      },
      process: (concurrency, handler, signal) => this.#runWorker(name, concurrency, handler, signal),
      getStatus: async (id) =>
        JOB_ID_PATTERN.test(id)
          ? this.#callWithTimeout(name, (queue) => getJobStatus<Result>(queue, id))
          : undefined,
      onJobFinished: (listener) => this.#subscribeToFinishedJobs(name, listener),
      hasDueJobs: () => this.#callWithTimeout(name, (queue) => this.#hasDueJobs(queue)),
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#queues.values()].map((queue) => queue.close()))
    for (const redis of [this.#redis, ...this.#subscribers]) redis.disconnect()
  }

  getRawQueue(name: string): BullQueue {
    if (this.#redis.status !== 'ready')
      throw new Error(`Redis is not connected: status is "${this.#redis.status}"; expected "ready".`)
    const options = { connection: this.#redis, prefix: this.#prefix, skipVersionCheck: true }
    return this.#queues.getOrInsertComputed(name, () => new BullQueue(name, options).on('error', () => {}))
  }

  async #callWithTimeout<T>(name: string, operation: (queue: BullQueue) => Promise<T>): Promise<T> {
    const queue = this.getRawQueue(name)
    return withTimeout(this.#env, COMMAND_TIMEOUT_MS, `Redis command on queue "${name}"`, () =>
      operation(queue),
    )
  }

  /** Uses a dedicated channel: BullMQ's `QueueEvents` emits several events for every job, retained or not. */
  #subscribeToFinishedJobs(name: string, listener: (id: string) => void): void {
    this.#subscribers.push(
      subscribeToChannel(this.#redis, this.#getFinishedJobsChannel(name), listener, this.#env.log),
    )
  }

  #getFinishedJobsChannel(name: string): string {
    return `${this.#prefix}:${name}:ends`
  }

  /** Only a worker promotes delayed jobs, so delayed jobs that are past their due time are counted too. */
  async #hasDueJobs(queue: BullQueue): Promise<boolean> {
    const counts = await Promise.all([
      queue.getJobCountByTypes('waiting', 'prioritized'),
      this.#redis.zcount(queue.toKey('delayed'), 0, Date.now() * SCORES_PER_MS),
    ])
    return counts.some((count) => count > 0)
  }

  #toJobOptions({ id, priority = 1, deduplication, backoff, retainResult }: NewJob<unknown>): JobsOptions {
    return {
      // BullMQ's counter restarts after Redis loses its data, and would reuse job ids.
      jobId: id ?? randomUUIDv7(),
      // BullMQ runs jobs without a priority before all prioritized jobs.
      priority,
      // Deduplication by `jobId` would drop a request while the job is active or retained.
      deduplication: deduplication && { id: deduplication.id, keepLastIfActive: deduplication.rerun },
      removeOnComplete: retainResult ? RESULT_RETENTION : true,
      removeOnFail: retainResult ? RESULT_RETENTION : true,
      ...(backoff && {
        delay: Math.round(backoff.delayMs * (1 - this.#env.random() / 2)),
        attempts: backoff.attempts,
        backoff: { type: 'exponential', delay: 2 * backoff.delayMs, jitter: 0.5 },
      }),
    }
  }

  async #runWorker<Data, Result>(
    name: string,
    concurrency: number,
    handler: (data: Data) => Promise<JobOutcome<Data, Result>>,
    signal: AbortSignal,
  ): Promise<void> {
    const processJob = async (job: Job<Data>, token?: string) => {
      const outcome = await handler(job.data)
      if ('result' in outcome) return outcome.result
      if (outcome.data !== undefined) await job.updateData(outcome.data)
      await job.moveToDelayed(Date.now() + Math.round(outcome.requeueAfterMs), token)
      throw new DelayedError()
    }
    const connection = createConnection(this.#url, { maxRetriesPerRequest: null }).on('error', () => {})
    const worker = new Worker(name, processJob, {
      connection,
      prefix: this.#prefix,
      concurrency,
      lockDuration: LOCK_DURATION_MS,
      stalledInterval: LOCK_DURATION_MS / 2,
      runRetryDelay: 500,
      // By default, a job fails permanently the second time that it stalls.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
    })
    const publishFinishedJob = (job: Job | undefined) => {
      if (job?.id && job.opts.removeOnComplete !== true)
        this.#redis.publish(this.#getFinishedJobsChannel(name), job.id).catch(() => {})
    }
    worker.on('completed', publishFinishedJob).on('failed', publishFinishedJob)
    // The worker reconnects automatically, and `add` reports an outage.
    worker.on('error', () => {})
    await waitForAbort(signal)
    await worker.close(connection.status !== 'ready')
    connection.disconnect()
  }
}

function createConnection(
  url: string,
  options: { enableOfflineQueue?: false; lazyConnect?: true; maxRetriesPerRequest?: null },
): Redis {
  return new Redis(url, { ...options, retryStrategy: getReconnectDelayMs })
}

async function getJobStatus<Result>(queue: BullQueue, id: string): Promise<JobStatus<Result> | undefined> {
  // The job's fields do not give its state: they keep the start time and error of an earlier attempt.
  const state = await queue.getJobState(id)
  const job = await queue.getJob(id)
  if (!job) return undefined
  if (state === 'completed') return { state: 'done', result: job.returnvalue }
  if (state === 'failed') return { state, error: job.failedReason }
  return { state: state === 'active' ? state : 'waiting' }
}
