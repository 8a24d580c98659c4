import { z } from 'zod'
import { parseKey } from '../../../actors/core/key.ts'
import { getView } from '../../../actors/view/accessors.ts'
import type { View } from '../../../actors/view/view.ts'
import type { KeyListRepository } from '../../../runtime/state/key-list-repository.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import { describeOperation, requestSchemas } from '../common/request-schemas.ts'

export const listIdSchema = z.string().min(1).max(100).optional()

interface Dependencies {
  readonly views: readonly View[]
  readonly keyLists: KeyListRepository
}

export function appendKeys(
  keyLists: KeyListRepository,
  view: View,
  values: readonly unknown[],
  listId?: string,
) {
  const keys = values.map((value) => parseKey(view.keyType, value))
  return mapToUnavailable('The store', keyLists.appendKeys(view, keys, listId))
}

export function registerKeyListRoutes(app: App, { views, keyLists }: Dependencies): void {
  app.get(
    '/key-lists/:view',
    { schema: { ...describeOperation("Get a view's key type and key lists"), params: requestSchemas.view } },
    async ({ params }) => {
      const view = getView(views, params.view)
      return { keyType: view.keyType, lists: await mapToUnavailable('The store', keyLists.list(view)) }
    },
  )

  app.post(
    '/key-lists/:view',
    {
      schema: {
        ...describeOperation('Append keys to a key list, or create one'),
        params: requestSchemas.view,
        body: z.strictObject({ keys: requestSchemas.keys, list: listIdSchema }),
      },
    },
    ({ params, body }) => appendKeys(keyLists, getView(views, params.view), body.keys, body.list),
  )
}
