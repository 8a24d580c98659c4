import { z } from 'zod'
import { decodeJson } from '../core/json.ts'
import type { ChangeMessage, RowChange, RowValues } from '../view/change-topics.ts'

/** Where a change was made. Each Debezium connector describes that differently, in the envelope's `source`. */
export type ChangeOrigin = Pick<RowChange, 'schema' | 'table' | 'transaction' | 'endsSnapshot'>

/** A column's Kafka Connect schema. */
export interface FieldSchema {
  readonly field: string
  readonly type: string
  readonly name?: string
  readonly parameters?: Readonly<Record<string, string>>
  readonly fields?: readonly FieldSchema[]
}

export interface DebeziumEvent {
  readonly change: RowChange
  /** The schemas of the row's columns. Undefined if the converter sends none. */
  readonly fields: readonly FieldSchema[] | undefined
}

/** Replaces a large value that an update left unchanged: as text, as base64, and inside arrays and maps. */
const UNAVAILABLE_VALUE = /__debezium_unavailable_value|X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ/

const rowSchema = z.record(z.string(), z.unknown())

/** Decodes Debezium's JSON envelope, with or without schemas. `source` parses its database-specific part. */
export function createEnvelopeDecoder(
  source: z.ZodType<ChangeOrigin>,
): (message: ChangeMessage) => DebeziumEvent | undefined {
  const envelopeSchema = z.discriminatedUnion(
    'op',
    [
      z.object({ op: z.enum(['r', 'c', 'u']), source, before: rowSchema.nullish(), after: rowSchema }),
      z.object({ op: z.literal('d'), source, before: rowSchema.nullish() }),
      z.object({ op: z.literal('t'), source }),
      z.object({ op: z.literal('m') }),
    ],
    {
      error:
        'Expected "op" to be one of r, c, u, d, t, m. Turn off ExtractNewRecordState, which drops the old row.',
    },
  )

  return ({ key, value }) => {
    const { payload, schema } = decodePayload(value)
    if (payload === null) return decodeTombstone(key)
    const event = parsePayload(envelopeSchema, payload)
    if (event.op === 'm') return undefined
    const fields = schema?.fields?.find(({ field }) => field === 'after')?.fields
    // A snapshot row was read by a query, so it is already visible.
    const origin = event.op === 'r' ? { ...event.source, transaction: 'visible' } : event.source
    if (event.op === 't') return { change: origin, fields }
    if (event.op === 'd')
      return { change: { ...origin, before: omitUnavailable(event.before ?? {}) }, fields }
    const before = event.before && omitUnavailable(event.before)
    return { change: { ...origin, before, after: omitUnavailable(event.after) }, fields }
  }
}

/** Compaction may have removed the delete event. If not, that came first and has passed the visibility barrier. */
function decodeTombstone(key: Uint8Array | null): DebeziumEvent | undefined {
  const { payload, schema } = decodePayload(key)
  if (payload === null) return undefined
  const change = { after: parsePayload(rowSchema, payload), echo: true, transaction: 'visible' }
  return { change, fields: schema?.fields }
}

/** The key and the value each have a `{ schema, payload }` wrapper or not, depending on their own converter. */
function decodePayload(bytes: Uint8Array | null): { payload: unknown; schema?: FieldSchema | null } {
  const json = bytes && decodeJson(bytes)
  const isWrapped = typeof json === 'object' && json !== null && 'payload' in json && 'schema' in json
  return isWrapped && typeof json.schema === 'object'
    ? { payload: json.payload, schema: json.schema as FieldSchema | null }
    : { payload: json }
}

function parsePayload<T>(schema: z.ZodType<T>, payload: unknown): T {
  const result = schema.safeParse(payload)
  if (result.success) return result.data
  throw new Error(`Not a Debezium change event: ${z.prettifyError(result.error)}`)
}

function omitUnavailable(values: RowValues): RowValues {
  const entries = Object.entries(values).filter(([, value]) => !UNAVAILABLE_VALUE.test(JSON.stringify(value)))
  return Object.fromEntries(entries)
}
