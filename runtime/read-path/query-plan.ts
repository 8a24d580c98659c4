import { isDeepStrictEqual } from 'node:util'
import type { Key, KeyType } from '../../actors/core/key.ts'
import { getSortKey } from '../../actors/core/sort-key.ts'
import { type DeclaredQuery, getIndexValues, type Scalar } from '../../actors/view/declared-query.ts'
import type { FieldValues } from '../../actors/view/output.ts'
import type { IndexRangeQuery } from '../ports/store.ts'
import { decodeCursor, encodeCursor } from './cursor.ts'

export interface QueryRequest {
  /** A value for each field in the query's `by`. */
  readonly parameters: Readonly<Record<string, Scalar>>
  readonly limit: number
  /** The `next` cursor of the previous page. */
  readonly after?: string
}

export interface QueryMatch {
  readonly key: Key
  readonly fields: FieldValues
}

/** The character after '9'. Text from here on sorts after every decimal string, by bytes and by sort key alike. */
const TEXT_AFTER_DECIMALS = ':'

/**
 * Chooses the index, and the range in it. Until every document has its sort keys, only the declared index has a
 * stable order. A cursor continues in the order of its first page, or it would skip and repeat documents.
 */
export function planQuery(
  { index, sortKeyIndex, equalities, fields }: DeclaredQuery,
  { parameters, limit, after: cursor }: QueryRequest,
  { keyType, hasSortKeys }: { keyType: KeyType; hasSortKeys: boolean },
): IndexRangeQuery {
  const valueCounts = [index, sortKeyIndex].map(({ length }) => length - equalities.length)
  let after = cursor === undefined ? undefined : decodeCursor(cursor, keyType, ...valueCounts)
  if (hasSortKeys && after && after.values.length === valueCounts[0] && after.values.every(isOrderNeutral))
    after = { ...after, values: addSortKeys(after.values) }
  const usesSortKeys = after ? after.values.length === valueCounts[1] : hasSortKeys
  const chosenIndex = usesSortKeys ? sortKeyIndex : index
  return {
    index: chosenIndex,
    prefixValues: equalities.map((equality) =>
      'value' in equality ? equality.value : (parameters[equality.field] as Scalar),
    ),
    after,
    fields: [...new Set([...fields, ...chosenIndex.slice(equalities.length).map(({ field }) => field)])],
    limit,
  }
}

/** Omits the sort keys if they follow from the values, so that the cursor is valid for both indexes. */
export function createCursor(
  query: DeclaredQuery,
  plan: IndexRangeQuery,
  { key, fields }: QueryMatch,
): string {
  const [values, position] = [query, plan].map(({ index }) =>
    getIndexValues(index.slice(query.equalities.length), fields),
  ) as [Scalar[], Scalar[]]
  const canOmitSortKeys = values.every(isOrderNeutral) && isDeepStrictEqual(addSortKeys(values), position)
  return encodeCursor({ key, values: canOmitSortKeys ? values : position })
}

/** Whether the same documents follow `value` in both indexes. */
const isOrderNeutral = (value: Scalar) => typeof value !== 'string' || value >= TEXT_AFTER_DECIMALS

const addSortKeys = (values: readonly Scalar[]) =>
  values.flatMap((value) => [getSortKey(value) ?? null, value])
