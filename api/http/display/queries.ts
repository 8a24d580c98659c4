import { z } from 'zod'
import { ThorError } from '../../../actors/core/error.ts'
import { toKey } from '../../../actors/core/key.ts'
import type { DeclaredQuery, ParameterType, Scalar } from '../../../actors/view/declared-query.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import type { OutputRouteDependencies } from './dependencies.ts'
import { createDocumentSchema } from './document-schema.ts'
import { sendBody } from './response.ts'

const paginationSchemas = {
  limit: z.coerce.number().int().min(1).max(200).default(20),
  after: z.string().optional().describe('The `next` value of the previous page.'),
}

type QueryParameters = Record<string, Scalar> & { limit: number; after?: string }

export function registerQueryRoute(
  app: App,
  { reader, view, output, requireLoaded }: OutputRouteDependencies,
  query: DeclaredQuery,
): void {
  const parameterSchemas = query.equalities.flatMap((equality) =>
    'type' in equality ? [[equality.field, createParameterSchema(equality.type)]] : [],
  )
  const documentSchema = createDocumentSchema(output, query.fields)
  const pageSchema = z.object({ items: z.array(documentSchema), next: z.string().nullable() })
  const schema = {
    tags: ['display'],
    summary: `Run the ${query.name} query of ${output.name}`,
    querystring: z.strictObject({
      ...Object.fromEntries(parameterSchemas),
      ...(!query.first && paginationSchemas),
    }),
    response: { 200: query.first ? documentSchema : pageSchema },
  }

  app.get(`/v1/${output.name}/queries/${query.name}`, { schema }, async (request, reply) => {
    requireLoaded()
    const parameters = request.query as QueryParameters
    const { limit, after } = parameters
    const body = await mapToUnavailable(
      'The store',
      query.first
        ? reader.queryFirst(output, query, parameters)
        : reader.queryPage(output, query, { parameters, limit, after }),
    )
    if (!body) throw new ThorError('not-found', `No live ${view.name} matches query "${query.name}".`)
    return sendBody(reply, body)
  })
}

function createParameterSchema(type: ParameterType): z.ZodType<Scalar> {
  if (type === 'boolean') return z.stringbool()
  return z
    .string()
    .refine((text) => toKey(type, text) !== undefined, `Expected a valid ${type}`)
    .transform((text) => (type === 'integer' ? BigInt(text) : (toKey(type, text) as string)))
}
