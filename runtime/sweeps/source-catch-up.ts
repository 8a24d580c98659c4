import type { View } from '../../actors/view/view.ts'
import type { RebuildDispatcher } from '../actor-system/rebuild-dispatcher.ts'
import type { Environment } from '../base/environment.ts'
import type { DocumentStore } from '../ports/store.ts'
import { scanViewKeys } from '../state/stamps.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'

/** How many waiting documents are rebuilt to test whether their source has recovered. */
const PROBE_KEY_COUNT = 10

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly sweeps: SweepRepository
  readonly dispatcher: RebuildDispatcher
}

/** Starts a sweep of the documents that wait for a secondary source, once that source has recovered. */
export async function startSourceCatchUps(
  { env, store, sweeps, dispatcher }: Dependencies,
  view: View,
): Promise<void> {
  const fullRebuild = { cause: 'catch-up', sections: null, lane: 'fanout' } as const
  for (const { name: source } of view.sources.slice(1)) {
    const keys = await scanViewKeys(store, view, { owed: 'waiting', source, limit: PROBE_KEY_COUNT })
    if (keys.length === 0) continue
    const responses = await dispatcher.dispatch(view, { ...fullRebuild, keys, atMs: env.now() })
    if (responses.values().every((response) => response.status === 'waiting' && response.source === source))
      continue
    const selector = { kind: 'owed', owed: 'waiting', source } as const
    await sweeps.start([
      { ...fullRebuild, id: `catch-up/${view.name}/${source}`, view: view.name, selector, rate: null },
    ])
  }
}
