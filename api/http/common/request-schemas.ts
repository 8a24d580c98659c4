import { z } from 'zod'
import { MAX_KEY_LENGTH, parseKey } from '../../../actors/core/key.ts'
import { getView } from '../../../actors/view/accessors.ts'
import type { View } from '../../../actors/view/view.ts'

export const MAX_REQUEST_KEYS = 1000

const viewName = z.string().max(200)
const keyText = z.string().max(MAX_KEY_LENGTH)
const key = z.union([keyText, z.number()], {
  error: `A key must be a string of up to ${MAX_KEY_LENGTH} characters.`,
})

/** The schemas that several routes share. */
export const requestSchemas = {
  viewName,
  view: z.object({ view: viewName }),
  viewAndKey: z.object({ view: viewName, key: keyText }),
  // The length is checked first, so that a huge list is rejected without validating each entry.
  keys: z
    .array(z.unknown().meta({ type: 'string' }))
    .min(1)
    .max(MAX_REQUEST_KEYS)
    .pipe(z.array(key)),
  reason: z.string().max(200).optional(),
  limit: z.coerce.number().int().min(1).max(MAX_REQUEST_KEYS).default(100),
}

export function parseViewAndKey(views: readonly View[], request: { view: string; key: string }) {
  const view = getView(views, request.view)
  return { view, key: parseKey(view.keyType, request.key) }
}

/** The OpenAPI metadata of a route under `/ops/`. */
export const describeOperation = (summary: string) => ({
  tags: ['operations'],
  summary,
  security: [{ token: [] }],
})
