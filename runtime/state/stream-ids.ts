import { getDatabaseSources } from '../../actors/view/accessors.ts'
import type { Output } from '../../actors/view/output.ts'
import type { Source } from '../../actors/view/source.ts'
import { getDocumentStoreNames } from '../../actors/view/storage.ts'
import type { View } from '../../actors/view/view.ts'
import type { StreamRecord } from '../ports/records.ts'

// Stream ids and reader names are stored, and are part of consumer group names: never change them.

export const getSourceStreamId = (source: Source) => `source:${source.name}`
export const getCollectionStreamId = ({ name }: { readonly name: string }) => `collection:${name}`
/** Earlier releases recorded a loss for a whole named store. Its reload may still be due. */
export const getStoreStreamId = (storeName: string) => `store:${storeName}`
export const getHistoryStreamId = (output: Output) => `history:${output.name}`
export const getTopicStreamId = (readerName: string) => `topic:${readerName}`

/** A checkpoint before every offset. Its reader sees a gap, and an inbox's reader then reads its topic again. */
export const REWIND_POSITION = -1

/** Also the name of its reader. */
export const getSignalsTopic = (namespace: string) => `${namespace}.signals`
export const getRouteReaderName = (topic: string) => `routes.${topic}`
export const getChangeReaderName = (source: Source, topic: string) => `changes.${source.name}.${topic}`
export const REPLAY_READER_NAME = 'replays'

/** Returns the streams in which a gap can leave documents of `view` stale. */
export function filterStreamsOfView(
  streams: readonly StreamRecord[],
  view: View,
  namespace: string,
): StreamRecord[] {
  const databases = getDatabaseSources([view])
  const readerNames = [
    getSignalsTopic(namespace),
    REPLAY_READER_NAME,
    ...view.sources.filter(({ kind }) => kind === 'inbox').map(({ name }) => name),
    ...view.sections.flatMap(({ topicRoutes }) =>
      topicRoutes.map(({ topic }) => getRouteReaderName(topic.name)),
    ),
  ]
  const ids = new Set([
    ...databases.map(getSourceStreamId),
    ...view.outputs.map(getCollectionStreamId),
    ...getDocumentStoreNames(view.outputs).map(getStoreStreamId),
    ...readerNames.map(getTopicStreamId),
  ])
  // The change topics of a source depend on its catalog, so they are matched by prefix.
  const prefixes = databases.map((source) => getTopicStreamId(getChangeReaderName(source, '')))
  return streams.filter(({ id }) => ids.has(id) || prefixes.some((prefix) => id.startsWith(prefix)))
}
