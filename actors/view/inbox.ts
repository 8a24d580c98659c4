import { quoteValue, toKey } from '../core/key.ts'
import { createDefinitionError } from './definition-error.ts'
import { assertValidTopicName, type Envelope, type MessageKey, type Topic } from './topic.ts'

export interface InboxOptions<Message> {
  key(message: Message, envelope: Envelope): MessageKey
  /** The producer's sequence number or timestamp. A message replaces only a message with a lower version. */
  version(message: Message, envelope: Envelope): number | bigint | string | Date
  /** Defaults to the topic's name. A new name creates an empty inbox and consumes the topic from the start. */
  readonly name?: string
}

/** The newest message for each key of a topic, persisted in the store. */
export interface InboxSource<Message = unknown> extends InboxOptions<Message> {
  readonly kind: 'inbox'
  /** Cannot collide with other kinds of source, whose names contain no dot. */
  readonly name: `inbox.${string}`
  readonly topic: Topic<Message>
}

/** Defines a source for data that exists only in the messages of `topic`. */
export function inbox<Message extends object | null>(
  topic: Topic<Message>,
  { key, version, name = topic?.name }: InboxOptions<Message>,
): InboxSource<Message> {
  if ([topic?.read, key, version].some((member) => typeof member !== 'function')) {
    throw createDefinitionError(
      'inbox()',
      'expected a topic and two functions, as in inbox(topic, { key, version }).',
    )
  }
  assertValidTopicName(name)
  return { kind: 'inbox', name: `inbox.${name}`, topic, key, version }
}

export function parseVersion(version: unknown): bigint {
  const digits = toKey('integer', version instanceof Date ? version.getTime() : version)
  if (digits !== undefined) return BigInt(digits)
  throw new Error(`The version ${quoteValue(version)} must be a Date or an integer within int64.`)
}
