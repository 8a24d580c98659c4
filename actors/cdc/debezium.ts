import { z } from 'zod'
import { ThorError } from '../core/error.ts'
import { quoteValue } from '../core/key.ts'
import type { ChangeMessage, ChangeTopics, ConnectorNames, RowChange } from '../view/change-topics.ts'
import { assertValidTopicName } from '../view/topic.ts'
import { toReliableChanges } from './debezium-encodings.ts'
import { createEnvelopeDecoder } from './debezium-envelope.ts'

export interface DebeziumOptions extends ConnectorNames {
  /** The connector's `topic.prefix`. */
  readonly topicPrefix: string
  /** Set it if the connector has `decimal.handling.mode=string`. A route may then start from a numeric column. */
  readonly decimalsAsStrings?: boolean
}

/** PostgreSQL types that Debezium sends as counts, base64 or rounded numbers, which a lookup cannot use. */
const REENCODED_TYPES = /^(date|time|timestamp|interval|bytea|bit|money|real|double precision)\b|\[\]$/

const postgresSourceSchema = z
  .object({
    schema: z.string(),
    table: z.string(),
    txId: z.union([z.int(), z.string()]).nullish(),
    snapshot: z.unknown().optional(),
  })
  .transform(({ schema, table, txId, snapshot }) => ({
    schema,
    table,
    transaction: txId ?? undefined,
    endsSnapshot: snapshot === 'last' || snapshot === 'last_in_data_collection',
  }))

const decodeEnvelope = createEnvelopeDecoder(postgresSourceSchema)

function decode(message: ChangeMessage): RowChange[] {
  const event = decodeEnvelope(message)
  return event ? toReliableChanges(event, message.getColumns?.(event.change) ?? []) : []
}

/** The topics of a Debezium PostgreSQL connector that writes JSON, with or without schemas. */
export function debezium({
  topicPrefix,
  decimalsAsStrings = false,
  slot,
  publication,
}: DebeziumOptions): ChangeTopics {
  assertValidTopicName(topicPrefix)
  if (slot && !/^[a-z\d_]{1,63}$/.test(slot)) {
    throw new ThorError(
      'bad-view',
      `debezium(): option "slot" is ${quoteValue(slot)}; expected the connector's slot.name (1 to 63 lowercase letters, digits or underscores), or false.`,
    )
  }
  return {
    topics: ({ schema, table }) => `${topicPrefix}.${schema}.${table}`.replace(/[^\w.-]/g, '_'),
    carries: (type) => (/^numeric\b/.test(type) ? decimalsAsStrings : !REENCODED_TYPES.test(type)),
    decode,
    connector: { slot, publication },
  }
}
