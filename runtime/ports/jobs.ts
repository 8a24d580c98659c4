export interface NewJob<Data> {
  /** Recreates a lost job under its id. Nothing is added if the queue still has that job. */
  readonly id?: string
  readonly data: Data
  /** From 1. A lower number runs first. */
  readonly priority?: number
  /** Merges the job into an unfinished one with the same `id`. */
  readonly deduplication?: {
    readonly id: string
    /** If that job is already running, run once more after it. */
    readonly rerun: boolean
  }
  /** First runs after `delayMs`. If it throws, it is retried with exponential backoff. */
  readonly backoff?: { readonly delayMs: number; readonly attempts: number }
  /** Keeps the finished job for an hour, for `getStatus`. */
  readonly retainResult?: boolean
}

export type JobOutcome<Data, Result> =
  | { readonly result: Result }
  /** Moves the job to the back of the queue without using an attempt. `data` replaces its data. */
  | { readonly requeueAfterMs: number; readonly data?: Data }

export type JobStatus<Result> =
  | { readonly state: 'waiting' | 'active' }
  | { readonly state: 'done'; readonly result: Result }
  | { readonly state: 'failed'; readonly error: string }

export const isFinished = ({ state }: JobStatus<unknown>): boolean => state === 'done' || state === 'failed'

export interface JobQueue<Data, Result = null> {
  /** Returns the jobs' ids, which sort by the millisecond of their creation. Rejects within a timeout if some may not have been stored. */
  add(jobs: readonly NewJob<Data>[]): Promise<string[]>
  /** Runs jobs until `signal` aborts, and then waits for those that are running. */
  process(
    concurrency: number,
    handleJob: (data: Data) => Promise<JobOutcome<Data, Result>>,
    signal: AbortSignal,
  ): Promise<void>
  getStatus(id: string): Promise<JobStatus<Result> | undefined>
  /** Reports each job with `retainResult` that finishes from now on. A notification may be lost. */
  onJobFinished(listener: (id: string) => void): void
  /** Whether some job could run now, and no worker has taken it. */
  hasDueJobs(): Promise<boolean>
}

export interface JobQueues {
  getQueue<Data, Result = null>(name: string): JobQueue<Data, Result>
  /** The BullMQ queue itself, for Bull Board. Throws while Redis is disconnected. */
  getRawQueue?(name: string): object
}
