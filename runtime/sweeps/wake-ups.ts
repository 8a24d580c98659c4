import type { DatabaseSource } from '../../actors/view/source.ts'
import type { View } from '../../actors/view/view.ts'
import type { SourceDatabase } from '../ports/source-database.ts'
import type { DocumentStore } from '../ports/store.ts'
import { scanViewKeys } from '../state/stamps.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'

export interface WakeUpDependencies {
  readonly store: DocumentStore
  readonly sweeps: SweepRepository
  readonly getDatabase: (source: DatabaseSource) => SourceDatabase
}

/** Starts a sweep if any document's wake-up is due by the clock of the root's source. */
export async function startDueWakeUps(
  { store, sweeps, getDatabase }: WakeUpDependencies,
  view: View,
): Promise<void> {
  const dueBy = await getDatabase(view.root.source).getCurrentTime()
  if ((await scanViewKeys(store, view, { dueBy, limit: 1 })).length === 0) return
  const id = `wake-up/${view.name}`
  await sweeps.start([
    {
      id,
      view: view.name,
      cause: 'wake-up',
      selector: { kind: 'due' },
      sections: null,
      lane: 'fanout',
      rate: null,
    },
  ])
}
