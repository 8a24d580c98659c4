import { isDeepStrictEqual } from 'node:util'
import {
  type Collection,
  type Document,
  type IndexDescription,
  MaxKey,
  MinKey,
  MongoNetworkTimeoutError,
} from 'mongodb'
import { type DeclaredIndex, getKeyDirection } from '../../../actors/view/declared-query.ts'
import type { Output } from '../../../actors/view/output.ts'
import type { IndexRangeQuery } from '../../ports/store.ts'

export const LIVE_INDEX = { _id: 1, '_thor.live': 1 } as const

/** Includes `_id` so that a query stays covered on a shard, which needs the shard key to filter orphans. */
export function getIndexPattern(index: DeclaredIndex): Record<string, 1 | -1> {
  const fields = [...index, { field: '_id', direction: getKeyDirection(index) }]
  const keyEntries = fields.map(({ field, direction }) => [field, direction === 'asc' ? 1 : -1])
  return { '_thor.live': 1, ...Object.fromEntries(keyEntries) }
}

const requireField = (field: string) => ({ partialFilterExpression: { [field]: { $exists: true } } })

/** Partial indexes stay small, because few documents have these fields. */
const INTERNAL_INDEXES: IndexDescription[] = [
  { name: 'thor_wake', key: { '_thor.wakeAt': 1 }, ...requireField('_thor.wakeAt') },
  { name: 'thor_valid_from', key: { '_thor.validFrom': 1 }, ...requireField('_thor.validFrom') },
  { name: 'thor_owed', key: { '_thor.owed.state': 1, _id: 1 }, ...requireField('_thor.owed.state') },
  {
    name: 'thor_expiry',
    key: { '_thor.expiresAt': 1 },
    expireAfterSeconds: 0,
    ...requireField('_thor.expiresAt'),
  },
]

/** A build scans the collection, which may exceed the socket timeout. Repeating the command joins that build. */
export async function createInternalIndexes(documents: Pick<Collection, 'createIndexes'>): Promise<void> {
  await documents.createIndexes(INTERNAL_INDEXES).catch((error) => {
    if (!(error instanceof MongoNetworkTimeoutError)) throw error
    return createInternalIndexes(documents)
  })
}

/**
 * Rebuilds do not need these indexes, so a build that exceeds the socket timeout continues in the background.
 */
export async function createDeclaredIndexes(
  documents: Pick<Collection, 'createIndexes' | 'indexes'>,
  { indexes, queries, liveCheck }: Output,
): Promise<void> {
  const unqueriedIndexes = indexes.filter((index) => !queries.some((query) => query.index === index))
  const storedIndexes = [...unqueriedIndexes, ...queries.map(({ sortKeyIndex }) => sortKeyIndex)]
  // MongoDB rejects a command that has the same pattern twice.
  const distinctIndexes = new Map(storedIndexes.map((index) => [JSON.stringify(index), index])).values()
  const patterns = [...distinctIndexes.map(getIndexPattern), ...(liveCheck ? [LIVE_INDEX] : [])]
  if (patterns.length === 0) return
  await documents.createIndexes(patterns.map((key) => ({ key }))).catch(async (error) => {
    if (!(error instanceof MongoNetworkTimeoutError)) throw error
    // `indexes()` includes builds in progress.
    const existingPatterns = (await documents.indexes()).map(({ key }) => key)
    if (!patterns.every((pattern) => existingPatterns.some((key) => isDeepStrictEqual(key, pattern))))
      throw error
  })
}

/**
 * Returns `find` options that scan between two index bounds, with no filter. Unlike `$gt`, `min` and `max`
 * cross BSON types, such as from null to numbers, and every page has the same cost. The lower bound is
 * inclusive.
 */
export function createRangeOptions(
  { index, prefixValues, after, fields }: IndexRangeQuery,
  afterId: unknown,
) {
  const pattern = getIndexPattern(index)
  const createBound = (values: readonly unknown[], side: 1 | -1): Document =>
    Object.fromEntries(
      Object.entries(pattern).map(([field, sign], position) => {
        const extremeKey = sign === side ? new MaxKey() : new MinKey()
        return [field, position < values.length ? values[position] : extremeKey]
      }),
    )
  const prefix = [true, ...prefixValues]
  return {
    hint: pattern,
    sort: pattern,
    min: createBound(after ? [...prefix, ...after.values, afterId] : prefix, -1),
    max: createBound(prefix, 1),
    projection: Object.fromEntries(['_id', ...fields].map((field) => [field, 1])),
  }
}
