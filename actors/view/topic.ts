import type { StandardSchemaV1 } from '@standard-schema/spec'
import { ThorError } from '../core/error.ts'
import { decodeJson } from '../core/json.ts'
import { createDefinitionError } from './definition-error.ts'

/** A key as a user's callback returns it from a message. */
export type MessageKey = string | number | bigint

/** The metadata of a Kafka message. */
export interface Envelope {
  /** Decoded as UTF-8. */
  readonly key: string | null
  readonly headers: Readonly<Record<string, string>>
  readonly offset: number
}

/** An external Kafka topic. Thor consumes it, and never creates it or produces to it. */
export interface Topic<Message = unknown> {
  readonly name: string
  readonly schema: StandardSchemaV1<unknown, Message>
  /** The user's `decode`. Undefined for the default, whose code must stay out of the fingerprint. */
  readonly customDecode: TopicOptions['decode']
  /** Decodes and validates `value`, which is null for a tombstone. Rejects if it is invalid. */
  read(value: Uint8Array | null): Promise<Message>
}

export interface TopicOptions {
  /** Converts a message value to the input of the schema. Defaults to `decodeJson`. */
  readonly decode?: (bytes: Uint8Array) => unknown
}

/** `schema` is from any library that implements Standard Schema, such as Zod, Valibot or ArkType. */
export function topic<Message>(
  name: string,
  schema: StandardSchemaV1<unknown, Message>,
  { decode = decodeJson }: TopicOptions = {},
): Topic<Message> {
  assertValidTopicName(name)
  if (typeof schema?.['~standard']?.validate !== 'function') {
    throw createDefinitionError(
      `Topic "${name}"`,
      'argument "schema" must be a Standard Schema, such as z.object({ ... }).',
    )
  }
  return {
    name,
    schema,
    customDecode: decode === decodeJson ? undefined : decode,
    async read(value) {
      const result = await schema['~standard'].validate(value && (await decode(value)))
      if (!result.issues) return result.value
      throw new Error(
        `The message does not match the schema of topic "${name}": ${result.issues.map(formatIssue).join('; ')}`,
      )
    },
  }
}

export function assertValidTopicName(name: string): void {
  if (typeof name === 'string' && /^[\w.-]{1,249}$/.test(name)) return
  throw new ThorError(
    'bad-view',
    `The topic name ${JSON.stringify(name)} must be up to 249 letters, digits, dots, dashes and underscores.`,
  )
}

function formatIssue({ path = [], message }: StandardSchemaV1.Issue): string {
  const field = path.map((segment) => String(typeof segment === 'object' ? segment.key : segment)).join('.')
  return field ? `${field}: ${message}` : message
}
