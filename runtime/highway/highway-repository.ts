import type { Environment } from '../base/environment.ts'
import type { HighwayJobStatus, HighwayRequestRecord, HighwayResultRecord } from '../ports/job-records.ts'
import type { RecordCollection } from '../ports/record-collections.ts'

const RESULT_RETENTION_MS = 60 * 60 * 1000
const PRUNE_PAGE_SIZE = 100

interface Dependencies {
  readonly env: Environment
  readonly requests: RecordCollection<HighwayRequestRecord>
  /** A separate collection, so that polling for the few unfinished requests does not scan an hour of results. */
  readonly results: RecordCollection<HighwayResultRecord>
}

/** Stores each accepted Highway request until its job has finished, and then its result. */
export class HighwayRepository {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  saveRequest({ id, ...set }: HighwayRequestRecord): Promise<void> {
    return this.#dependencies.requests.upsert([{ id, set }])
  }

  /** The oldest first. */
  listRequests(limit: number): Promise<HighwayRequestRecord[]> {
    return this.#dependencies.requests.find({}, limit)
  }

  async saveResults(jobs: readonly { id: string; status: HighwayJobStatus }[]): Promise<void> {
    if (jobs.length === 0) return
    const { env, requests, results } = this.#dependencies
    await results.upsert(
      jobs.map(({ id, status }) => ({
        id,
        set: { recordedAtMs: env.now() },
        initial: { status: JSON.stringify(status) },
      })),
    )
    await requests.remove(jobs.map(({ id }) => ({ id })))
  }

  /** Reads in the opposite order to the writes of `saveResults`, so it cannot miss both records. */
  async getStatus(id: string): Promise<HighwayJobStatus | undefined> {
    const { requests, results } = this.#dependencies
    if ((await requests.find({ id })).length > 0) return { state: 'waiting' }
    const [result] = await results.find({ id })
    return result && JSON.parse(result.status)
  }

  async pruneResults(): Promise<void> {
    const { env, results } = this.#dependencies
    for (;;) {
      const oldest = await results.find({}, PRUNE_PAGE_SIZE)
      const expired = oldest.filter(({ recordedAtMs }) => env.now() - recordedAtMs > RESULT_RETENTION_MS)
      if (expired.length === 0) return
      await results.remove(expired.map(({ id }) => ({ id })))
    }
  }
}
