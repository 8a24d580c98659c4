import { type Key, MAX_KEY_LENGTH, parseKey } from '../../actors/core/key.ts'
import { type InboxSource, parseVersion } from '../../actors/view/inbox.ts'
import type { TopicRoute } from '../../actors/view/route.ts'
import type { Section } from '../../actors/view/section.ts'
import type { Envelope, Topic } from '../../actors/view/topic.ts'
import type { View } from '../../actors/view/view.ts'
import type { TopicReader } from '../messaging/external-topic-consumer.ts'
import type { ConsumedMessage } from '../ports/broker.ts'
import type { DocumentStore, Inbox, InboxEntry } from '../ports/store.ts'
import { getRouteReaderName } from '../state/stream-ids.ts'

/** Half of MongoDB's limit for one document. */
const MAX_INBOX_MESSAGE_BYTES = 8 << 20

interface RouteTarget {
  readonly view: View
  readonly section: Section
}

export interface DirtyKey extends RouteTarget {
  readonly key: Key
}

/** Resolves once the signals are durable. */
type PublishDirtyKeys = (dirtyKeys: readonly DirtyKey[], atMs: number) => Promise<void>

/** Creates a reader for each topic that a route starts from, and one for each inbox. */
export function createExternalTopicReaders(
  views: readonly View[],
  store: DocumentStore,
  publishDirtyKeys: PublishDirtyKeys,
): TopicReader[] {
  const targets = views.flatMap((view) => view.sections.map((section) => ({ view, section })))
  const routes = targets.flatMap((target) =>
    target.section.topicRoutes.map((route) => ({ target, ...route })),
  )
  const inboxTargets = targets.filter(({ section }) => section.source.kind === 'inbox')
  return [
    ...[...Map.groupBy(routes, ({ topic }) => topic)].map(([topic, topicRoutes]) =>
      createRouteReader(topic, topicRoutes, publishDirtyKeys),
    ),
    ...[...Map.groupBy(inboxTargets, ({ section }) => section.source as InboxSource)].map(
      ([source, sourceTargets]) =>
        createInboxReader(source, store.getInbox(source.name), sourceTargets, publishDirtyKeys),
    ),
  ]
}

function createRouteReader(
  topic: Topic,
  routes: readonly (TopicRoute & { target: RouteTarget })[],
  publishDirtyKeys: PublishDirtyKeys,
): TopicReader<DirtyKey[]> {
  return {
    name: getRouteReaderName(topic.name),
    topic: topic.name,
    async decodeMessage(consumed) {
      const message = await topic.read(consumed.value)
      return routes.flatMap(({ target, keys }) =>
        [keys(message, toEnvelope(consumed)) ?? []].flat().map((key) => toDirtyKey(target, key)),
      )
    },
    handleItems: (items, atMs) => publishDirtyKeys(items.flat(), atMs),
  }
}

function createInboxReader(
  source: InboxSource,
  inbox: Inbox,
  targets: readonly RouteTarget[],
  publishDirtyKeys: PublishDirtyKeys,
): TopicReader<(DirtyKey & InboxEntry)[]> {
  return {
    name: source.name,
    topic: source.topic.name,
    rewindsOnGap: true,
    async decodeMessage(consumed) {
      const { value } = consumed
      if (value && value.length > MAX_INBOX_MESSAGE_BYTES) {
        throw new Error(
          `Inbox message has ${value.length} bytes; expected at most ${MAX_INBOX_MESSAGE_BYTES}.`,
        )
      }
      const message = await source.topic.read(value)
      const envelope = toEnvelope(consumed)
      const key = source.key(message, envelope)
      const version = parseVersion(source.version(message, envelope))
      return targets.map((target) => ({ ...toDirtyKey(target, key), version, value }))
    },
    async handleItems(items, atMs) {
      const entries = items.flat()
      const newestByKey = new Map<Key, InboxEntry>()
      for (const { key, version, value } of entries) {
        const newest = newestByKey.get(key)
        if (!newest || newest.version < version) newestByKey.set(key, { key, version, value })
      }
      await inbox.storeNewest([...newestByKey.values()])
      // Even for a message that changed nothing: another process may have stored it and then crashed.
      await publishDirtyKeys(entries, atMs)
    },
  }
}

function toDirtyKey(target: RouteTarget, value: unknown): DirtyKey {
  const key = parseKey(target.view.keyType, value)
  // The store would reject every query with this key, and so fail its whole batch.
  if (key.length > MAX_KEY_LENGTH)
    throw new Error(`Key has ${key.length} characters; expected at most ${MAX_KEY_LENGTH}.`)
  return { ...target, key }
}

const toEnvelope = ({ key, headers, offset }: ConsumedMessage): Envelope => ({
  key: key?.toString() ?? null,
  headers,
  offset,
})
