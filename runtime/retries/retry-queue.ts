import type { Key } from '../../actors/core/key.ts'
import type { View } from '../../actors/view/view.ts'
import type { Options } from '../base/options.ts'
import { JOB_FORMAT, type RetryJobRecord } from '../ports/job-records.ts'
import type { JobQueues, NewJob } from '../ports/jobs.ts'
import type { KeyCursor } from '../state/sweep.ts'
import { INITIAL_CURSOR, type KeyScanner } from '../sweeps/key-scanner.ts'

export const RETRY_QUEUE = 'retry'
const REENQUEUE_PAGE_SIZE = 1000

interface Dependencies {
  readonly jobs: JobQueues
  readonly keyScanner: KeyScanner
  readonly options: Pick<Options, 'retryDelayMs' | 'maxRetries'>
}

/** Schedules retries of owed documents. The document's marker counts the retries; the job only times them. */
export class RetryQueue {
  readonly #dependencies: Dependencies
  readonly #cursors = new Map<View, KeyCursor>()

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async enqueue(view: View, keys: readonly Key[]): Promise<void> {
    const { jobs, options } = this.#dependencies
    await jobs.getQueue<RetryJobRecord>(RETRY_QUEUE).add(
      keys.map(
        (key): NewJob<RetryJobRecord> => ({
          data: { format: JOB_FORMAT, view: view.name, key },
          deduplication: { id: `${view.name}/${key}`, rerun: false },
          backoff: { delayMs: options.retryDelayMs, attempts: options.maxRetries },
        }),
      ),
    )
  }

  /** Enqueues the next page of owed documents, in case Redis never received their jobs or has lost them. */
  async reenqueueJobs(view: View): Promise<void> {
    const cursor = this.#cursors.get(view) ?? INITIAL_CURSOR
    const { keys, nextCursor } = await this.#dependencies.keyScanner.readPage(
      view,
      { kind: 'owed', owed: 'retrying' },
      cursor,
      REENQUEUE_PAGE_SIZE,
    )
    await this.enqueue(view, keys)
    this.#cursors.set(view, nextCursor ?? INITIAL_CURSOR)
  }
}
