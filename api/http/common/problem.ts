import { STATUS_CODES } from 'node:http'
import type { FastifyBaseLogger, FastifyError, FastifyReply, FastifyRequest } from 'fastify'
import { hasZodFastifySchemaValidationErrors } from 'fastify-type-provider-zod'
import { LRUCache } from 'lru-cache'
import { z } from 'zod'
import { getErrorMessage, ThorError } from '../../../actors/core/error.ts'

export const MAX_BODY_BYTES = 1 << 20
/** `detail` may quote request data of any length. */
const MAX_DETAIL_LENGTH = 800
const MAX_VALIDATION_ISSUES = 5
const OUTAGE_LOG_INTERVAL_MS = 10_000

/** A ThorError with any other code is a 400. */
const STATUS_BY_CODE: Record<string, number> = {
  unauthorized: 401,
  'other-site': 403,
  'not-found': 404,
  'unknown-view': 404,
  conflict: 409,
  loading: 503,
  unavailable: 503,
}

const PROGRAMMING_ERROR_TYPES = [TypeError, RangeError, ReferenceError, SyntaxError, URIError, EvalError]

export const problemSchema = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  code: z.string(),
  detail: z.string(),
})

type Problem = Pick<z.infer<typeof problemSchema>, 'status' | 'code' | 'detail'>

/** By the message of the 503, which names the unavailable server. */
const loggedOutages = new LRUCache<string, { loggedAtMs: number; suppressedCount: number }>({ max: 100 })

/** Responds with an RFC 9457 problem document. The cause of a 500 or 503 goes only to the log. */
export function sendProblem(
  error: FastifyError | ThorError,
  request: FastifyRequest,
  reply: FastifyReply,
): FastifyReply {
  const { status, code, detail } = toProblem(error, request)
  if (status === 500) reply.log.error({ err: error }, 'Request failed with an internal error.')
  if (status === 503 && error.cause !== undefined) logOutage(reply.log, error)
  if (status === 503) reply.header('retry-after', 1)
  if (status === 401) reply.header('www-authenticate', 'Bearer')
  return reply
    .code(status)
    .type('application/problem+json')
    .send(
      JSON.stringify({
        type: 'about:blank',
        title: STATUS_CODES[status],
        status,
        code,
        detail: detail.slice(0, MAX_DETAIL_LENGTH),
      }),
    )
}

/** Maps a driver or network failure of `operation` to a 503 that names `server`. Other errors pass through. */
export async function mapToUnavailable<T>(server: string, operation: Promise<T>): Promise<T> {
  try {
    return await operation
  } catch (error) {
    if (error instanceof ThorError || isProgrammingError(error)) throw error
    throw new ThorError('unavailable', `${server} is not available. Try again shortly.`, { cause: error })
  }
}

/**
 * The MongoDB, Redis, Kafka and PostgreSQL drivers report an outage as an `Error` or a subclass of their own.
 * `fetch` reports one as a TypeError, but with a `cause`, which errors thrown by the JavaScript engine lack.
 */
function isProgrammingError(error: unknown): boolean {
  return PROGRAMMING_ERROR_TYPES.some((type) => error instanceof type && error.cause === undefined)
}

/** An outage fails every request, so each server is logged at most once per interval. */
function logOutage(logger: FastifyBaseLogger, { message, cause }: Error): void {
  const nowMs = performance.now()
  const previous = loggedOutages.get(message)
  if (previous && nowMs - previous.loggedAtMs < OUTAGE_LOG_INTERVAL_MS) {
    previous.suppressedCount++
    return
  }
  loggedOutages.set(message, { loggedAtMs: nowMs, suppressedCount: 0 })
  // Log only the message: other properties of a driver error can hold credentials, such as AUTH arguments.
  logger.warn(
    { detail: message, cause: getErrorMessage(cause), suppressedCount: previous?.suppressedCount ?? 0 },
    'Request failed because a server is unavailable.',
  )
}

function toProblem(error: FastifyError | ThorError, request: FastifyRequest): Problem {
  if (error instanceof ThorError) {
    return { status: STATUS_BY_CODE[error.code] ?? 400, code: error.code, detail: error.message }
  }
  if (hasZodFastifySchemaValidationErrors(error)) {
    const issues = error.validation.slice(0, MAX_VALIDATION_ISSUES).map(({ instancePath, message }) => {
      return `${instancePath.slice(1).replaceAll('/', '.') || error.validationContext}: ${message}`
    })
    return { status: 400, code: 'bad-request', detail: issues.join('; ') }
  }
  const { statusCode: status = 500, message } = error
  if (status === 413) {
    const detail = `The request body exceeds the limit of ${request.routeOptions.bodyLimit} bytes.`
    return { status, code: 'too-large', detail }
  }
  if (status === 415) {
    const detail = `Expected Content-Type "application/json"; received "${request.headers['content-type'] ?? ''}".`
    return { status, code: 'bad-request', detail }
  }
  if (status < 500) return { status, code: 'bad-request', detail: message }
  return { status: 500, code: 'internal', detail: 'Internal error. See the process log for the cause.' }
}
