import { z } from 'zod'
import { parseKey } from '../../../actors/core/key.ts'
import { getView } from '../../../actors/view/accessors.ts'
import type { View } from '../../../actors/view/view.ts'
import type { Highway } from '../../../runtime/highway/highway.ts'
import type { DeadLetters } from '../../../runtime/retries/dead-letters.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import { describeOperation, requestSchemas } from '../common/request-schemas.ts'
import { sendToHighway } from './highway.ts'

const causeSchema = z.string().max(200).optional()

const replaySchema = z
  .strictObject({
    keys: requestSchemas.keys.optional(),
    wait: z.boolean().default(false),
    cause: causeSchema,
  })
  .refine(({ keys, cause }) => !keys || cause === undefined, '"keys" and "cause" are mutually exclusive.')
  .nullish()

interface Dependencies {
  readonly views: readonly View[]
  readonly deadLetters: DeadLetters
  readonly highway: Highway
}

export function registerDeadLetterRoutes(app: App, { views, deadLetters, highway }: Dependencies): void {
  app.get(
    '/dead-letters/:view',
    {
      schema: {
        ...describeOperation('List the keys that have exhausted their retries'),
        params: requestSchemas.view,
        querystring: z.object({
          cause: causeSchema,
          after: z.string().optional(),
          limit: requestSchemas.limit,
        }),
      },
    },
    async ({ params, query }) => {
      const view = getView(views, params.view)
      const after = query.after === undefined ? undefined : parseKey(view.keyType, query.after)
      const [causes, page] = await mapToUnavailable(
        'The store',
        Promise.all([deadLetters.countByCause(view), deadLetters.list(view, { ...query, after })]),
      )
      return { causes: Object.fromEntries(causes), deadLetters: page }
    },
  )

  app.post(
    '/dead-letters/:view/replay',
    {
      schema: {
        ...describeOperation('Rebuild dead letters: some keys, one cause, or all'),
        params: requestSchemas.view,
        body: replaySchema,
      },
    },
    async ({ params, body }, reply) => {
      const view = getView(views, params.view)
      if (body?.keys)
        return sendToHighway(highway, view, { keys: body.keys, wait: body.wait, reason: 'replay' }, reply)
      return reply
        .code(202)
        .send({ sweep: await mapToUnavailable('The store', deadLetters.replay(view, body?.cause)) })
    },
  )
}
