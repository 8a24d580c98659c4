import type { ConsumedMessage } from './broker.ts'

/** Slightly below the message size limit of the dead-letter topic. */
export const MAX_MESSAGE_BYTES = 30 << 20

/** Marks the placeholder for a message that exceeded a limit, and holds the cause. It cannot be replayed. */
export const REFUSED_HEADER = 'thor-refused'

export function getMessageSize({
  key,
  value,
  headers = {},
}: Partial<Pick<ConsumedMessage, 'key' | 'value' | 'headers'>>): number {
  const headerBytes = Object.entries(headers)
    .flat()
    .reduce((sum, text) => sum + Buffer.byteLength(text), 0)
  return (key?.length ?? 0) + (value?.length ?? 0) + headerBytes
}

/** Call it before parsing `message`. */
export function assertWithinLimits(message: ConsumedMessage): void {
  const cause = stripOversizedPayload(message).headers[REFUSED_HEADER]
  if (cause !== undefined) throw new Error(cause)
}

/** Returns `message`, or an empty placeholder if it is too large for the dead-letter topic. */
export function stripOversizedPayload(message: ConsumedMessage): ConsumedMessage {
  const size = getMessageSize(message)
  if (size <= MAX_MESSAGE_BYTES) return message
  const cause = `Message has ${size} bytes; expected at most ${MAX_MESSAGE_BYTES}. Its payload remains only in the original topic.`
  return { ...message, key: null, value: null, headers: { [REFUSED_HEADER]: cause } }
}
