import { ThorError } from '../../actors/core/error.ts'
import type { Environment } from '../base/environment.ts'
import { JOB_FORMAT, type SweepJobRecord } from '../ports/job-records.ts'
import type { JobQueues, NewJob } from '../ports/jobs.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { SweepRecord } from '../ports/records.ts'
import { isRequiredSweep, type Sweep, type SweepLane, type SweepPass, type SweepRequest } from './sweep.ts'
import { toPassRecord, toRequestRecord, toSweep } from './sweep-codec.ts'

const SWEEP_FORMAT = 1
const REENQUEUE_LIMIT = 1000

interface Dependencies {
  readonly env: Environment
  readonly records: RecordCollection<SweepRecord>
  readonly jobs: JobQueues
}

interface SweepFilter {
  readonly id?: string
  readonly view?: string
  readonly lane?: SweepLane
  readonly state?: Sweep['state']
  readonly jobId?: string
  readonly isPaused?: boolean
}

/** Stores sweeps and enqueues their jobs. The store is the source of truth, so a lost job can be recreated. */
export class SweepRepository {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async find({ id, view, lane, state, jobId, isPaused }: SweepFilter, limit?: number): Promise<Sweep[]> {
    return (
      await this.#dependencies.records.find({ id, view, lane, state, job: jobId, paused: isPaused }, limit)
    ).map(toSweep)
  }

  async get(id: string): Promise<Sweep> {
    const [sweep] = await this.find({ id })
    if (sweep) return sweep
    throw new ThorError(
      'not-found',
      `Sweep ${JSON.stringify(id)} not found. Finished sweeps are retained for up to 7 days.`,
    )
  }

  /** Running sweeps first, and then the newest. The number of fan-outs is unbounded, so some may be omitted. */
  async list(view: string | undefined, limit: number): Promise<Sweep[]> {
    const lists = await Promise.all([
      this.find({ view, lane: 'backfill' }),
      this.find({ view, lane: 'fanout' }, limit),
    ])
    const getRank = ({ state, lane }: Sweep) => (state !== 'running' ? 2 : lane === 'fanout' ? 1 : 0)
    return lists
      .flat()
      .sort((a, b) => getRank(a) - getRank(b) || b.requestedAtMs - a.requestedAtMs)
      .slice(0, limit)
  }

  /** Resolves once the requests are durable. New sweeps share `sharedJobId`, if it is given. */
  async start(
    requests: readonly SweepRequest[],
    requestedAtMs = this.#dependencies.env.now(),
    sharedJobId?: string,
  ): Promise<void> {
    const { env, records } = this.#dependencies
    const running = {
      state: 'running',
      asked: env.generateId(),
      askedAtMs: requestedAtMs,
      ended: null,
    } as const
    await records.upsert(
      requests.map((request) => ({
        id: request.id,
        set: { ...toRequestRecord(request), ...running },
        initial: { format: SWEEP_FORMAT, job: sharedJobId ?? request.id, paused: false, pass: null },
      })),
    )
    this.#tryEnqueueJobs(requests.map(({ id, lane }) => ({ jobId: sharedJobId ?? id, lane })))
  }

  /** Like `start`, but rejects instead of merging into a running sweep whose options may differ. */
  async startExclusive(request: SweepRequest): Promise<void> {
    const { state, requestedAtMs } = await this.getOrCreate(request)
    if (state !== 'running' && (await this.restart(request, requestedAtMs))) return
    throw new ThorError('conflict', `Sweep "${request.id}" is already running. Wait for it, or cancel it.`)
  }

  /** A sweep that this creates does not run until `restart`. */
  async getOrCreate(request: SweepRequest): Promise<Sweep> {
    const { env, records } = this.#dependencies
    const { id } = request
    const idle = { state: 'done', paused: false, pass: null, ended: null, asked: '' } as const
    const initial = { ...toRequestRecord(request), ...idle, job: id, askedAtMs: env.now() }
    await records.upsert([{ id, set: { format: SWEEP_FORMAT }, initial }])
    return this.get(id)
  }

  /** A compare-and-set. Returns false if the sweep was requested again after `lastRequestedAtMs`. */
  async restart(request: SweepRequest, lastRequestedAtMs: number): Promise<boolean> {
    const { env, records } = this.#dependencies
    const { id, lane } = request
    const askedAtMs = Math.max(env.now(), lastRequestedAtMs + 1)
    const isRestarted = await records.update(
      { id, askedAtMs: lastRequestedAtMs },
      { ...toRequestRecord(request), state: 'running', asked: env.generateId(), askedAtMs, ended: null },
    )
    if (isRestarted) this.#tryEnqueueJobs([{ jobId: id, lane }])
    return isRestarted
  }

  async pause(id: string): Promise<void> {
    await this.#updateRunning(id, { paused: true })
  }

  async resume(id: string): Promise<void> {
    this.#tryEnqueueJobs([await this.#updateRunning(id, { paused: false })])
  }

  async cancel(id: string): Promise<void> {
    const sweep = await this.get(id)
    if (isRequiredSweep(sweep)) {
      throw new ThorError(
        'conflict',
        `Sweep ${JSON.stringify(id)} (${sweep.cause}) can be paused but not cancelled: documents would stay stale without it.`,
      )
    }
    const atMs = this.#dependencies.env.now()
    const ended = {
      done: sweep.pass?.processedCount ?? 0,
      startedAtMs: sweep.pass?.startedAtMs ?? atMs,
      atMs,
    }
    await this.#updateRunning(id, { state: 'cancelled', paused: false, pass: null, ended })
  }

  /** Null makes the next job start a new pass. */
  async savePass(id: string, pass: SweepPass | null): Promise<void> {
    await this.#dependencies.records.update({ id, state: 'running' }, { pass: pass && toPassRecord(pass) })
  }

  /** Returns false if the sweep was requested again, or cancelled, during `pass`. */
  markDone(id: string, { requestId, processedCount, startedAtMs }: SweepPass): Promise<boolean> {
    const ended = { done: processedCount, startedAtMs, atMs: this.#dependencies.env.now() }
    return this.#dependencies.records.update(
      { id, asked: requestId, state: 'running' },
      { state: 'done', pass: null, ended },
    )
  }

  /** Skips any sweep that was requested again since `requestId`. Returns the number removed. */
  remove(sweeps: readonly Pick<Sweep, 'id' | 'requestId'>[]): Promise<number> {
    return this.#dependencies.records.remove(sweeps.map(({ id, requestId }) => ({ id, asked: requestId })))
  }

  /** Moves a fan-out from its shared job to a job of its own. */
  async assignOwnJob({ id, lane }: Sweep): Promise<void> {
    await this.#dependencies.records.update({ id }, { job: id })
    await this.#enqueueJobs([{ jobId: id, lane }])
  }

  /** Recreates the jobs that Redis has lost. The others are deduplicated. */
  async reenqueueJobs(): Promise<void> {
    await this.#enqueueJobs(await this.find({ state: 'running', isPaused: false }, REENQUEUE_LIMIT))
  }

  async #updateRunning(id: string, update: Partial<SweepRecord>): Promise<Sweep> {
    const isUpdated = await this.#dependencies.records.update({ id, state: 'running' }, update)
    const sweep = await this.get(id)
    if (isUpdated) return sweep
    throw new ThorError(
      'conflict',
      `Sweep ${JSON.stringify(id)} is already ${sweep.state}; expected running.`,
    )
  }

  /** Does not wait for Redis. If it is down, `reenqueueJobs` creates the jobs later. */
  #tryEnqueueJobs(sweeps: readonly Pick<Sweep, 'jobId' | 'lane'>[]): void {
    this.#enqueueJobs(sweeps).catch(() => {})
  }

  async #enqueueJobs(sweeps: readonly Pick<Sweep, 'jobId' | 'lane'>[]): Promise<void> {
    for (const [lane, laneSweeps] of Map.groupBy(sweeps, ({ lane }) => lane)) {
      const jobs = [...new Set(laneSweeps.map(({ jobId }) => jobId))].map(
        (job): NewJob<SweepJobRecord> => ({
          data: { format: JOB_FORMAT, job },
          deduplication: { id: job, rerun: true },
        }),
      )
      await this.#dependencies.jobs.getQueue<SweepJobRecord>(lane).add(jobs)
    }
  }
}
