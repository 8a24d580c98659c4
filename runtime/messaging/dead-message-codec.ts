import { getErrorMessage } from '../../actors/core/error.ts'
import type { ConsumedMessage, ProducerMessage } from '../ports/broker.ts'
import { stripOversizedPayload } from '../ports/message-limits.ts'

const MAX_CAUSE_LENGTH = 500

export const getDeadLetterTopic = (namespace: string) => `${namespace}.dead-letters`
export const getReplayTopic = (namespace: string) => `${namespace}.replays`

export interface UnreadableMessage {
  readonly message: ConsumedMessage
  readonly error: unknown
  /** The reader that failed, which is the one that gets a replay. */
  readonly readerName?: string
}

export interface DecodedDeadMessage {
  /** As it was in `topic`. */
  readonly original: ConsumedMessage
  readonly topic: string
  readonly partition: number
  readonly readerName: string | undefined
  readonly cause: string
}

/** Keeps the key, value and headers, and adds the origin and the cause as `thor-*` headers. A stored format. */
export function encodeDeadMessage(
  topic: string,
  partition: number,
  { message, error, readerName }: UnreadableMessage,
): ProducerMessage {
  const { key, value, headers, offset } = stripOversizedPayload(message)
  return {
    partition: 0,
    key,
    value,
    headers: {
      ...headers,
      'thor-cause': getErrorMessage(error).slice(0, MAX_CAUSE_LENGTH),
      'thor-topic': topic,
      'thor-partition': String(partition),
      'thor-offset': String(offset),
      ...(readerName && { 'thor-reader': readerName }),
    },
  }
}

export function decodeDeadMessage(encoded: ConsumedMessage): DecodedDeadMessage {
  const {
    'thor-cause': cause = '',
    'thor-topic': topic = '',
    'thor-partition': partition,
    'thor-offset': offset,
    'thor-reader': readerName,
    ...headers
  } = encoded.headers
  const original = { ...encoded, headers, offset: Number(offset) || 0 }
  return { original, topic, partition: Number(partition) || 0, readerName, cause }
}
