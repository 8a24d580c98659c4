import type { Output } from '../../actors/view/output.ts'
import type { View } from '../../actors/view/view.ts'
import type { CollectionLocation, ReadConsistency, Sentinel, SentinelStore } from '../ports/sentinel.ts'
import type { CheckpointStore } from './checkpoint-store.ts'
import { getCollectionStreamId } from './stream-ids.ts'

export const COUNTER_POSITION_KEY = 'counter'

export interface SentinelDependencies {
  readonly store: SentinelStore
  readonly checkpoints: CheckpointStore
}

export interface SentinelStatus {
  readonly sentinel: Sentinel | undefined
  /** The copy of its counter in the main store. Undefined until the first check of the collection. */
  readonly checkpoint: number | undefined
  readonly hasLostWrites: boolean
}

export const getOutputLocation = ({ keyType }: View, { name, store }: Output): CollectionLocation => ({
  name,
  store,
  keyType,
})

/** The counter is written before its checkpoint and read after it, so it is behind only if writes were lost. */
export async function readSentinelStatus(
  { store, checkpoints }: SentinelDependencies,
  collection: CollectionLocation,
): Promise<SentinelStatus> {
  const position = (await checkpoints.getPositions(getCollectionStreamId(collection))).get(
    COUNTER_POSITION_KEY,
  )
  const checkpoint = position === undefined ? undefined : Number(position)
  async function compare(consistency: ReadConsistency): Promise<SentinelStatus> {
    const sentinel = await store.readSentinel(collection, consistency)
    const counter = sentinel ? (sentinel.counter ?? Infinity) : 0
    return { sentinel, checkpoint, hasLostWrites: counter < (checkpoint ?? 0) }
  }
  const status = await compare('primary')
  // A deposed primary is behind too.
  return status.hasLostWrites ? compare('linearizable') : status
}
