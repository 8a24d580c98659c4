import type { Key } from '../../actors/core/key.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { DocumentStore } from '../ports/store.ts'
import { readViewStamps } from '../state/stamps.ts'
import type { Highway } from './highway.ts'

const JOB_TIMEOUT_MS = 2000

interface PendingJob {
  /** A repeat keeps it, or a writer whose clock is slightly behind would never appear to have run the job. */
  readonly firstEnqueuedAtMs: number
  lastEnqueuedAtMs: number
}

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly highway: Highway
}

/**
 * Enqueues the jobs of pinned keys, and repeats those that the queue may have lost. They need no record,
 * because the key's ordinary signal carries the same change: a lost job costs only its urgency.
 */
export class PinnedJobs {
  readonly #dependencies: Dependencies
  /** The job for the last change of each key, until a later write of the key is seen. */
  readonly #pendingJobs = new Map<View, Map<Key, PendingJob>>()

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async enqueue(view: View, keys: readonly Key[]): Promise<void> {
    const { env, highway } = this.#dependencies
    const jobs = this.#pendingJobs.getOrInsertComputed(view, () => new Map())
    for (const key of keys) jobs.set(key, { firstEnqueuedAtMs: env.now(), lastEnqueuedAtMs: env.now() })
    await highway.enqueuePinned(view, keys)
  }

  /** A job that is only late is deduplicated. */
  async reenqueueLostJobs(): Promise<void> {
    const { env, store, highway } = this.#dependencies
    for (const [view, jobs] of this.#pendingJobs) {
      const overdue = new Map(
        jobs.entries().filter(([, job]) => env.now() - job.lastEnqueuedAtMs > JOB_TIMEOUT_MS),
      )
      if (overdue.size === 0) continue
      const lostKeys: Key[] = []
      for (const [key, stamps] of await readViewStamps(store, view, [...overdue.keys()])) {
        const job = overdue.get(key) as PendingJob
        job.lastEnqueuedAtMs = env.now()
        const hasRun = stamps.some(
          ({ owed, writtenAt }) => owed || Number(writtenAt) >= job.firstEnqueuedAtMs,
        )
        if (!hasRun) lostKeys.push(key)
        else if (jobs.get(key) === job) jobs.delete(key)
      }
      await highway.enqueuePinned(view, lostKeys)
    }
  }
}
