import type { View } from '../../actors/view/view.ts'
import type { RebuildDispatcher } from '../actor-system/rebuild-dispatcher.ts'
import type { Environment } from '../base/environment.ts'
import type { RetryJobRecord } from '../ports/job-records.ts'
import type { JobOutcome } from '../ports/jobs.ts'
import type { DocumentStore } from '../ports/store.ts'
import { readViewStamps } from '../state/stamps.ts'
import type { JobRunner } from '../supervision/job-runner.ts'
import { RETRY_QUEUE } from './retry-queue.ts'

const JOB_CONCURRENCY = 50

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly jobRunner: JobRunner
  readonly dispatcher: RebuildDispatcher
  readonly views: readonly View[]
  readonly retryDelayMs: number
}

export class RetryWorker {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#dependencies.jobRunner.run(
      RETRY_QUEUE,
      JOB_CONCURRENCY,
      (job: RetryJobRecord) => this.#runJob(job),
      signal,
    )
  }

  /** Throws if the rebuild failed again, which makes the queue retry the job with backoff. */
  async #runJob({ view: viewName, key }: RetryJobRecord): Promise<JobOutcome<RetryJobRecord, null>> {
    const { env, store, dispatcher, views, retryDelayMs } = this.#dependencies
    const view = views.find(({ name }) => name === viewName)
    const stamps = view && (await readViewStamps(store, view, [key])).get(key)
    if (!view || !stamps?.some(({ owed }) => owed?.state === 'retrying')) return { result: null }

    const request = { keys: [key], sections: null, lane: 'fanout', cause: 'retry', atMs: env.now() } as const
    const response = (await dispatcher.dispatch(view, request)).get(key)
    if (response?.status === 'busy' || response?.status === 'contended')
      return { requeueAfterMs: retryDelayMs }
    if (response?.status !== 'failed') return { result: null }
    const { cause, message } = response.failure
    if (!response.dead) throw new Error(`${cause}: ${message}`)
    env.log.error({ alarm: 'dead-letter', view: viewName, key, cause }, message)
    return { result: null }
  }
}
