import { createKeyComparator, type Key } from '../../actors/core/key.ts'
import type { OwedMarker, Stamp } from '../../actors/core/stamp.ts'
import type { View } from '../../actors/view/view.ts'
import type { DocumentStore, ScanQuery } from '../ports/store.ts'

export interface OwedDocument extends OwedMarker {
  readonly key: Key
}

/** Each key's stamps, from every output of `view` that has a document for it. */
export async function readViewStamps(
  store: DocumentStore,
  view: View,
  keys: readonly Key[],
): Promise<Map<Key, Stamp[]>> {
  const stampsByOutput = await Promise.all(
    view.outputs.map((output) => store.getCollection(view, output).readStamps(keys)),
  )
  return new Map(keys.map((key) => [key, stampsByOutput.flatMap((stamps) => stamps.get(key) ?? [])]))
}

/** The distinct keys that match `query` in any output of `view`. `query.limit` applies to each output. */
export async function scanViewKeys(store: DocumentStore, view: View, query: ScanQuery): Promise<Key[]> {
  const keysByOutput = await Promise.all(
    view.outputs.map((output) => store.getCollection(view, output).scanKeys(query)),
  )
  return [...new Set(keysByOutput.flat())]
}

/** In key order, so the last key of one page is the `after` of the next. */
export async function listOwedDocuments(
  store: DocumentStore,
  view: View,
  query: Pick<ScanQuery, 'cause' | 'after' | 'limit'> & { readonly owed: OwedMarker['state'] },
): Promise<OwedDocument[]> {
  const keys = (await scanViewKeys(store, view, query))
    .sort(createKeyComparator(view.keyType))
    .slice(0, query.limit)
  const matchesQuery = ({ owed }: Stamp) =>
    owed?.state === query.owed && (query.cause === undefined || owed.failure?.cause === query.cause)
  return [...(await readViewStamps(store, view, keys))].flatMap(([key, stamps]) => {
    const marker = getOwedMarker(stamps.filter(matchesQuery))
    return marker ? [{ key, ...marker }] : []
  })
}

/** Up to `limit` keys in each owed state. A key whose outputs differ is listed in its most severe state. */
export async function sampleOwedDocuments(
  store: DocumentStore,
  view: View,
  limit: number,
): Promise<OwedDocument[]> {
  const states = ['dead', 'retrying', 'waiting'] as const
  const lists = await Promise.all(states.map((owed) => listOwedDocuments(store, view, { owed, limit })))
  return [...Map.groupBy(lists.flat(), ({ key }) => key).values()].flatMap((documents) =>
    documents.slice(0, 1),
  )
}

/** The most informative marker among the stamps of one key: one with a failure, if there is any. */
export const getOwedMarker = (stamps: readonly Stamp[]): OwedMarker | undefined =>
  (stamps.find(({ owed }) => owed?.failure) ?? stamps.find(({ owed }) => owed))?.owed
