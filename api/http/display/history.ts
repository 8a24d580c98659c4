import { z } from 'zod'
import { ThorError } from '../../../actors/core/error.ts'
import { type Key, parseKey } from '../../../actors/core/key.ts'
import type { HistoryReader } from '../../../runtime/history/history-reader.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import type { OutputRouteDependencies } from './dependencies.ts'
import { sendJson } from './response.ts'

const HISTORY_STORE = "The history's store"

const params = z.object({ key: z.string() })
const time = z.iso.datetime()
const createCountSchema = (max: number, defaultValue: number) =>
  z.coerce.number().int().min(1).max(max).default(defaultValue)
const cursorSchema = z
  .string()
  .refine(
    (text) => /^\d{1,20}$/.test(text) && BigInt(text) < 2n ** 64n,
    'Expected the `next` of the previous page.',
  )
const coverageShape = {
  recordedSince: time.nullable(),
  recordedUntil: time.nullable(),
  gaps: z.array(z.object({ from: time, to: time })).describe('Periods whose changes were not recorded.'),
}
const pageSchema = z.object({
  items: z.array(
    z.object({ at: time, cause: z.string(), live: z.boolean(), values: z.record(z.string(), z.unknown()) }),
  ),
  next: z.string().nullable(),
  ...coverageShape,
})
const lowestSchema = z.object({
  of: z.string(),
  from: time,
  lowest: z.object({ value: z.union([z.number(), z.string()]), at: time }).nullable(),
  complete: z.boolean().describe('Whether the whole period was recorded.'),
  ...coverageShape,
})

export function registerHistoryRoutes(
  app: App,
  { reader, view, output, requireLoaded }: OutputRouteDependencies,
  historyReader: HistoryReader,
): void {
  const { name } = output

  /** A document that was removed from display must not be readable through its history. */
  async function parseLiveKey(text: string): Promise<Key> {
    const key = parseKey(view.keyType, text)
    requireLoaded()
    if (await mapToUnavailable('The store', reader.isLive(output, key))) return key
    throw new ThorError('not-found', `There is no live ${view.name} with the key ${key}.`)
  }

  app.get(
    `/v1/${name}/:key/history`,
    {
      schema: {
        tags: ['display'],
        summary: `List the changes of ${output.history?.fields.join(', ')} in one document of ${name}, newest first`,
        params,
        querystring: z.object({ limit: createCountSchema(1000, 100), after: cursorSchema.optional() }),
        response: { 200: pageSchema },
      },
    },
    async ({ params, query: { limit, after } }, reply) => {
      const key = await parseLiveKey(params.key)
      const before = after === undefined ? undefined : BigInt(after)
      return sendJson(
        reply,
        await mapToUnavailable(HISTORY_STORE, historyReader.readPage(view, output, key, { before, limit })),
      )
    },
  )

  const path = output.history?.lowest
  if (path === undefined) return
  app.get(
    `/v1/${name}/:key/lowest`,
    {
      schema: {
        tags: ['display'],
        summary: `Get the lowest recent ${path} of one document of ${name}`,
        params,
        querystring: z.object({ days: createCountSchema(366, 30) }),
        response: { 200: lowestSchema },
      },
    },
    async ({ params, query: { days } }, reply) => {
      const key = await parseLiveKey(params.key)
      return sendJson(
        reply,
        await mapToUnavailable(HISTORY_STORE, historyReader.findLowest(view, output, key, { path, days })),
      )
    },
  )
}
