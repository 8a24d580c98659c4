import type { FastifyReply } from 'fastify'
import { z } from 'zod'
import { ThorError } from '../../../actors/core/error.ts'
import { parseKey, quoteValue } from '../../../actors/core/key.ts'
import { getView } from '../../../actors/view/accessors.ts'
import type { View } from '../../../actors/view/view.ts'
import { DEFAULT_PRIORITY, type Highway, type HighwayOptions } from '../../../runtime/highway/highway.ts'
import { isFinished } from '../../../runtime/ports/jobs.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import { describeOperation, requestSchemas } from '../common/request-schemas.ts'

const MAX_WAIT_MS = 30_000
const WAIT_DESCRIPTION = `Delay the response until the job finishes, for up to ${MAX_WAIT_MS / 1000} s.`

const highwayRequestSchema = z.strictObject({
  view: requestSchemas.viewName,
  keys: requestSchemas.keys,
  priority: z.int().min(1).max(1000).default(DEFAULT_PRIORITY).describe('A lower number runs first.'),
  reason: requestSchemas.reason,
  wait: z.boolean().default(false).describe(WAIT_DESCRIPTION),
})

export function registerHighwayRoutes(
  app: App,
  { views, highway }: { views: readonly View[]; highway: Highway },
): void {
  app.post(
    '/highway',
    { schema: { ...describeOperation('Rebuild keys ahead of all other work'), body: highwayRequestSchema } },
    ({ body }, reply) => sendToHighway(highway, getView(views, body.view), body, reply),
  )

  app.get(
    '/highway/:id',
    {
      schema: {
        ...describeOperation('Get the status of a Highway job'),
        params: z.object({ id: z.string() }),
        querystring: z.object({ wait: z.stringbool().default(false).describe(WAIT_DESCRIPTION) }),
      },
    },
    async ({ params: { id }, query }) => {
      const status = await mapToUnavailable('Redis', highway.getStatus(id, query.wait ? MAX_WAIT_MS : 0))
      if (status) return { id, ...status }
      throw new ThorError(
        'not-found',
        `Highway job ${quoteValue(id)} not found. Finished jobs are retained for 1 hour.`,
      )
    },
  )
}

/** Responds with 200 and the result if the job has finished, and otherwise with 202 and its location. */
export async function sendToHighway(
  highway: Highway,
  view: View,
  { keys, wait, ...options }: HighwayOptions & { keys: readonly unknown[]; wait: boolean },
  reply: FastifyReply,
) {
  const parsedKeys = keys.map((key) => parseKey(view.keyType, key))
  const job = await mapToUnavailable(
    'Redis',
    wait
      ? highway.enqueueAndWait(view, parsedKeys, options, MAX_WAIT_MS)
      : highway.enqueue(view, parsedKeys, options).then((id) => ({ id, state: 'waiting' }) as const),
  )
  return reply
    .code(isFinished(job) ? 200 : 202)
    .header('location', `/ops/highway/${job.id}`)
    .send(job)
}
