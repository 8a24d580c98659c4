import { isUtf8 } from 'node:buffer'
import { z } from 'zod'
import type { DeadMessage, DeadMessageQueue } from '../../../runtime/messaging/dead-message-queue.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import { describeOperation, MAX_REQUEST_KEYS, requestSchemas } from '../common/request-schemas.ts'

const SERVERS = 'Kafka or the store'

const topic = z.string().max(249).optional()
const offset = z.int().min(0)
const offsetParameter = z.coerce.number().pipe(offset).optional()
const selection = z.strictObject({ topic, from: offset.optional(), to: offset.optional() }).nullish()

export function registerDeadMessageRoutes(
  app: App,
  { deadMessages }: { deadMessages: DeadMessageQueue },
): void {
  app.get(
    '/dead-messages',
    {
      schema: {
        ...describeOperation('List the Kafka messages that could not be read'),
        querystring: z.object({
          topic,
          from: offsetParameter,
          to: offsetParameter,
          limit: requestSchemas.limit,
        }),
      },
    },
    async ({ query }) => {
      const { messages, rest } = await mapToUnavailable(SERVERS, deadMessages.list(query))
      return { deadMessages: messages.map(toDeadMessageReport), rest }
    },
  )

  app.post(
    '/dead-messages/replay',
    {
      schema: {
        ...describeOperation("Redeliver dead messages: a range of ids, one topic's, or all"),
        body: selection,
      },
    },
    async ({ body }, reply) =>
      reply
        .code(202)
        .send(await mapToUnavailable(SERVERS, deadMessages.replay({ ...body, limit: MAX_REQUEST_KEYS }))),
  )

  app.post(
    '/dead-messages/discard',
    {
      schema: {
        ...describeOperation('Mark dead messages as replayed, without delivering them'),
        body: selection,
      },
    },
    ({ body }) => mapToUnavailable(SERVERS, deadMessages.discard({ ...body, limit: MAX_REQUEST_KEYS })),
  )
}

export type DeadMessageReport = ReturnType<typeof toDeadMessageReport>

function toDeadMessageReport({
  encoded,
  original,
  topic,
  partition,
  readerName,
  cause,
  replayedAtMs,
}: DeadMessage) {
  return {
    id: encoded.offset,
    at: new Date(encoded.atMs),
    replayedAt: replayedAtMs === undefined ? null : new Date(replayedAtMs),
    cause,
    reader: readerName ?? null,
    topic,
    partition,
    offset: original.offset,
    key: formatBytes(original.key),
    value: formatBytes(original.value),
    headers: original.headers,
  }
}

const formatBytes = (bytes: Buffer | null) =>
  bytes && (isUtf8(bytes) ? { text: bytes.toString() } : { base64: bytes.toString('base64') })
