import { z } from 'zod'
import { ThorError } from '../../../actors/core/error.ts'
import { type Key, parseKey } from '../../../actors/core/key.ts'
import type { View } from '../../../actors/view/view.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import type { OutputRouteDependencies } from './dependencies.ts'
import { createDocumentSchema } from './document-schema.ts'
import { sendBody } from './response.ts'

const MAX_KEYS = 200

/** These routes parse their own parameters and send serialized bytes. Their schemas serve only OpenAPI. */
const skipValidation = { validatorCompiler: () => () => true }

const keyListSchema = z.object({
  keys: z.string().optional().describe(`Up to ${MAX_KEYS} comma-separated keys.`),
  key: z
    .union([z.string(), z.array(z.string())])
    .optional()
    .describe('A repeatable alternative to `keys`, for keys that contain commas.'),
})

/** Registers the routes that read an output by key. */
export function registerKeyRoutes(
  app: App,
  { reader, view, output, requireLoaded, validateKeys }: OutputRouteDependencies,
): void {
  const { name } = output
  const documentSchema = createDocumentSchema(output)

  function assertReadable(keys: readonly Key[]): void {
    requireLoaded()
    validateKeys?.(view, keys)
  }

  app.get(
    `/v1/${name}/:key`,
    {
      ...skipValidation,
      schema: {
        tags: ['display'],
        summary: `Get one document of ${name}`,
        params: z.object({ key: z.string() }),
        response: { 200: documentSchema },
      },
    },
    async (request, reply) => {
      const key = parseKey(view.keyType, request.params.key)
      assertReadable([key])
      const body = await mapToUnavailable('The store', reader.readDocument(output, key))
      if (!body) throw new ThorError('not-found', `There is no live ${view.name} with the key ${key}.`)
      return sendBody(reply, body)
    },
  )

  app.get(
    `/v1/${name}`,
    {
      ...skipValidation,
      schema: {
        tags: ['display'],
        summary: `Get several documents of ${name}, in request order`,
        querystring: keyListSchema,
        response: { 200: z.object({ items: z.array(documentSchema), missing: z.array(z.string()) }) },
      },
    },
    async (request, reply) => {
      const keys = parseKeyList(view, request.query)
      assertReadable(keys)
      return sendBody(reply, await mapToUnavailable('The store', reader.readDocuments(output, keys)))
    },
  )

  if (!output.liveCheck) return
  app.get(
    `/v1/${name}/keys/live`,
    {
      ...skipValidation,
      schema: {
        tags: ['display'],
        summary: `Check which keys of ${name} are live`,
        querystring: keyListSchema,
        response: { 200: z.object({ live: z.array(z.string()) }) },
      },
    },
    async (request, reply) => {
      const keys = parseKeyList(view, request.query)
      assertReadable(keys)
      return sendBody(reply, await mapToUnavailable('The store', reader.readLiveKeys(output, keys)))
    },
  )
}

function parseKeyList(view: View, { keys, key }: z.infer<typeof keyListSchema>): Key[] {
  if (Array.isArray(keys) || Boolean(keys) === (key !== undefined)) {
    throw new ThorError(
      'bad-request',
      'Expected either one "keys" parameter (keys=1,2,3) or one "key" parameter per key (key=1&key=2).',
    )
  }
  const rawKeys = keys ? keys.split(',') : [key].flat()
  if (rawKeys.length > MAX_KEYS) {
    throw new ThorError(
      'too-many-keys',
      `The request has ${rawKeys.length} keys; expected at most ${MAX_KEYS}.`,
    )
  }
  return rawKeys.map((rawKey) => parseKey(view.keyType, rawKey))
}
