import { ThorError } from '../../actors/core/error.ts'
import { createKeyComparator, type Key } from '../../actors/core/key.ts'
import { assertSectionsExist } from '../../actors/view/accessors.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { Options } from '../base/options.ts'
import type { KeyListRepository } from '../state/key-list-repository.ts'
import type { KeySelector } from '../state/sweep.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'

export interface BackfillOptions {
  readonly from?: Key
  readonly to?: Key
  /** The id of a key list, instead of a range. */
  readonly list?: string
  readonly sections?: readonly string[]
  readonly rate?: number
  readonly cause?: 'backfill' | 'repair'
}

export interface BackfillDependencies {
  readonly env: Environment
  readonly sweeps: SweepRepository
  readonly keyLists: KeyListRepository
  readonly options: Pick<Options, 'sweepRate'>
}

/** Starts a sweep that an operator requested, and returns its id. */
export async function startBackfill(
  { env, sweeps, keyLists, options }: BackfillDependencies,
  view: View,
  backfill: BackfillOptions,
): Promise<string> {
  const { sections = null, rate = options.sweepRate, cause = 'backfill' } = backfill
  assertSectionsExist(view, sections ?? [])
  const id = `${cause}-${env.generateId()}`
  const selector = await createSelector(keyLists, view, backfill)
  await sweeps.start([{ id, view: view.name, cause, selector, sections, lane: 'backfill', rate }])
  return id
}

async function createSelector(
  keyLists: KeyListRepository,
  view: View,
  { from, to, list }: BackfillOptions,
): Promise<KeySelector> {
  if (list !== undefined) {
    if ((from ?? to) !== undefined)
      throw new ThorError(
        'bad-request',
        'A range ("from", "to") and "keys" or "list" are mutually exclusive.',
      )
    const { chunks, total } = await keyLists.get(view, list)
    return { kind: 'list', listId: list, chunkCount: chunks, keyCount: total }
  }
  // Text keys are ordered by the source's collation, which is unknown here.
  if (from && to && view.keyType !== 'text' && createKeyComparator(view.keyType)(from, to) > 0)
    throw new ThorError('bad-request', `The range is empty: "from" (${from}) is after "to" (${to}).`)
  return { kind: 'all', from, to }
}
