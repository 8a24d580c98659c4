import type { Key } from '../../actors/core/key.ts'
import type { Failure } from '../../actors/core/stamp.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { DocumentStore } from '../ports/store.ts'
import { listOwedDocuments } from '../state/stamps.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'

export interface DeadLetter extends Failure {
  readonly key: Key
}

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly sweeps: SweepRepository
  readonly sweepRate: number
}

/** The keys that have exhausted their retries. Any successful rebuild of a key removes it from the list. */
export class DeadLetters {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Counts documents, so a key counts once for each output that failed. */
  async countByCause(view: View): Promise<Map<string, number>> {
    const totals = new Map<string, number>()
    for (const output of view.outputs) {
      for (const [cause, count] of await this.#dependencies.store
        .getCollection(view, output)
        .countDeadLettersByCause()) {
        totals.set(cause, (totals.get(cause) ?? 0) + count)
      }
    }
    return totals
  }

  /** In key order, so the last key of one page is the `after` of the next. */
  async list(view: View, page: { cause?: string; after?: Key; limit: number }): Promise<DeadLetter[]> {
    const documents = await listOwedDocuments(this.#dependencies.store, view, { owed: 'dead', ...page })
    return documents.flatMap(({ key, failure }) => (failure ? [{ key, ...failure }] : []))
  }

  /** Starts a sweep of all dead letters, or of those with `cause`, and returns its id. */
  async replay(view: View, cause?: string): Promise<string> {
    const { env, sweeps, sweepRate } = this.#dependencies
    const id = `replay-${env.generateId()}`
    const selector = { kind: 'owed', owed: 'dead', cause } as const
    await sweeps.start([
      { id, view: view.name, cause: 'replay', selector, sections: null, lane: 'backfill', rate: sweepRate },
    ])
    return id
  }
}
