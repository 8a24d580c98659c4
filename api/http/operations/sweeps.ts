import { z } from 'zod'
import { MAX_KEY_LENGTH, parseKey } from '../../../actors/core/key.ts'
import { getView } from '../../../actors/view/accessors.ts'
import type { View } from '../../../actors/view/view.ts'
import { type BackfillDependencies, startBackfill } from '../../../runtime/sweeps/backfill.ts'
import { toSweepStatus } from '../../../runtime/sweeps/sweep-status.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import { describeOperation, requestSchemas } from '../common/request-schemas.ts'
import { appendKeys, listIdSchema } from './key-lists.ts'

const params = z.object({ id: z.string().describe('Percent-encoded, because some ids contain slashes.') })
const rangeBound = z.union([z.string().max(MAX_KEY_LENGTH), z.number()]).optional()

const backfillSchema = z
  .strictObject({
    view: z.string(),
    from: rangeBound,
    to: rangeBound,
    keys: requestSchemas.keys.optional(),
    list: listIdSchema.describe('The id of a key list, for more keys than fit in one request.'),
    sections: z.array(z.string()).min(1).optional(),
    rate: z.int().min(1).max(10_000_000).optional().describe('Keys per second, across the cluster.'),
  })
  .refine(({ keys, list }) => !keys || !list, '"keys" and "list" are mutually exclusive.')

const ACTION_SUMMARIES = {
  pause: 'Pause a sweep after its current page',
  resume: 'Resume a paused sweep',
  cancel: 'Cancel a sweep that is not required',
}

interface Dependencies extends BackfillDependencies {
  readonly views: readonly View[]
}

export function registerSweepRoutes(app: App, dependencies: Dependencies): void {
  const { views, sweeps, keyLists } = dependencies
  const getStatus = async (id: string) => toSweepStatus(await mapToUnavailable('The store', sweeps.get(id)))

  app.get(
    '/sweeps',
    {
      schema: {
        ...describeOperation('List the sweeps, unfinished ones first'),
        querystring: z.object({ view: z.string().optional(), limit: requestSchemas.limit }),
      },
    },
    async ({ query: { view, limit } }) => {
      const viewName = view === undefined ? undefined : getView(views, view).name
      return {
        sweeps: (await mapToUnavailable('The store', sweeps.list(viewName, limit))).map(toSweepStatus),
      }
    },
  )

  app.get(
    '/sweeps/:id',
    { schema: { ...describeOperation('Get the status of a sweep'), params } },
    ({ params }) => getStatus(params.id),
  )

  app.post(
    '/sweeps',
    {
      schema: {
        ...describeOperation('Start a backfill of all keys, a range or a list'),
        body: backfillSchema,
      },
    },
    async ({ body }, reply) => {
      const view = getView(views, body.view)
      const [from, to] = [body.from, body.to].map((bound) =>
        bound === undefined ? bound : parseKey(view.keyType, bound),
      )
      const list = body.keys ? (await appendKeys(keyLists, view, body.keys)).id : body.list
      const id = await mapToUnavailable(
        'The store',
        startBackfill(dependencies, view, { ...body, from, to, list }),
      )
      return reply
        .code(202)
        .header('location', `/ops/sweeps/${id}`)
        .send(await getStatus(id))
    },
  )

  for (const action of ['pause', 'resume', 'cancel'] as const) {
    app.post(
      `/sweeps/:id/${action}`,
      { schema: { ...describeOperation(ACTION_SUMMARIES[action]), params } },
      async ({ params }) => {
        await mapToUnavailable('The store', sweeps[action](params.id))
        return getStatus(params.id)
      },
    )
  }
}
