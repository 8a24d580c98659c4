import { z } from 'zod'
import { getView } from '../../../actors/view/accessors.ts'
import type { View } from '../../../actors/view/view.ts'
import type { Pins } from '../../../runtime/highway/pins.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import { describeOperation, parseViewAndKey, requestSchemas } from '../common/request-schemas.ts'

export function registerPinRoutes(app: App, { views, pins }: { views: readonly View[]; pins: Pins }): void {
  app.get(
    '/pins/:view',
    { schema: { ...describeOperation('List the pinned keys'), params: requestSchemas.view } },
    async ({ params }) => {
      const records = await mapToUnavailable('The store', pins.list(getView(views, params.view)))
      return { pins: records.map(({ key, reason }) => ({ key, reason })) }
    },
  )

  app.put(
    '/pins/:view/:key',
    {
      schema: {
        ...describeOperation('Pin a key, so that each of its changes uses the Highway'),
        params: requestSchemas.viewAndKey,
        body: z.strictObject({ reason: requestSchemas.reason }).nullish(),
      },
    },
    async ({ params, body }, reply) => {
      const { view, key } = parseViewAndKey(views, params)
      await mapToUnavailable('The store', pins.pin(view, key, body?.reason ?? null))
      return reply.code(204).send()
    },
  )

  app.delete(
    '/pins/:view/:key',
    { schema: { ...describeOperation('Unpin a key'), params: requestSchemas.viewAndKey } },
    async ({ params }, reply) => {
      const { view, key } = parseViewAndKey(views, params)
      await mapToUnavailable('The store', pins.unpin(view, key))
      return reply.code(204).send()
    },
  )
}
