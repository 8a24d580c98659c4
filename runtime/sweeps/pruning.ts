import type { KeyListRepository } from '../state/key-list-repository.ts'
import { isFullLoad, type Sweep } from '../state/sweep.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'

const DAY_MS = 24 * 60 * 60 * 1000
const SWEEP_RETENTION_MS = 7 * DAY_MS
const MAX_FINISHED_SWEEPS = 100
const KEY_LIST_RETENTION_MS = DAY_MS

/** Removes old finished sweeps, and old key lists that no sweep is reading. */
export async function pruneSweeps(
  sweeps: SweepRepository,
  keyLists: KeyListRepository,
  nowMs: number,
): Promise<void> {
  const candidates = await sweeps.find({ lane: 'backfill' })
  const getEndMs = ({ result }: Sweep) => result?.endedAtMs ?? 0
  const expired = candidates
    // A cron sweep's record holds its last run, and a full load's shows that its outputs may be served.
    .filter((sweep) => sweep.state !== 'running' && !sweep.cron && !isFullLoad(sweep))
    .sort((a, b) => getEndMs(b) - getEndMs(a))
    .filter((sweep, index) => index >= MAX_FINISHED_SWEEPS || nowMs - getEndMs(sweep) > SWEEP_RETENTION_MS)
  await sweeps.remove(expired)

  const activeListIds = candidates.flatMap(({ state, selector }) =>
    state === 'running' && selector.kind === 'list' ? selector.listId : [],
  )
  for (const list of await keyLists.list()) {
    if (nowMs - list.addedAtMs > KEY_LIST_RETENTION_MS && !activeListIds.includes(list.id))
      await keyLists.remove(list)
  }
}
