import { fastifyCookie } from '@fastify/cookie'
import type { FastifyRequest } from 'fastify'
import type { Environment } from '../../runtime/base/environment.ts'
import { createAuthHook } from '../http/common/access.ts'
import type { App } from '../http/common/app.ts'

export const QUEUE_BOARD_PATH = '/queues'
const COOKIE_ROUTE = '/ops/console/queue-board-cookie'
const COOKIE_NAME = 'thor_queues'
const MAX_AGE_SECONDS = 3600
/** Signed with the expiry time, so that the signature is valid for no other purpose. */
const PAYLOAD_PREFIX = 'queues-until-'

export interface CookieDependencies {
  readonly env: Pick<Environment, 'now'>
  /** The first token signs and any of them verifies, so cookies survive a token rotation. */
  readonly tokens: readonly string[]
}

/**
 * A link cannot send a bearer token, so the console exchanges the token for a cookie that is valid only for
 * Bull Board. Also enables cookie parsing in `scope`, which `hasValidCookie` requires.
 */
export async function registerCookieRoutes(scope: App, { env, tokens }: CookieDependencies): Promise<void> {
  await scope.register(fastifyCookie)
  const routeOptions = { schema: { hide: true }, onRequest: createAuthHook(tokens) }

  scope.post(COOKIE_ROUTE, routeOptions, ({ headers }, reply) => {
    const payload = `${PAYLOAD_PREFIX}${env.now() + MAX_AGE_SECONDS * 1000}`
    return reply
      .setCookie(COOKIE_NAME, fastifyCookie.sign(payload, tokens[0] ?? ''), {
        path: QUEUE_BOARD_PATH,
        maxAge: MAX_AGE_SECONDS,
        httpOnly: true,
        sameSite: 'strict',
        // A proxy may terminate TLS, so the request's own protocol is not the browser's.
        secure: headers.origin?.startsWith('https:'),
      })
      .send({})
  })
  scope.delete(COOKIE_ROUTE, routeOptions, (_, reply) =>
    reply.clearCookie(COOKIE_NAME, { path: QUEUE_BOARD_PATH }).send({}),
  )
}

/** The cookie authorizes only GET, so a forged cross-site request cannot change anything. */
export function hasValidCookie(
  { method, cookies }: FastifyRequest,
  { env, tokens }: CookieDependencies,
): boolean {
  const cookie = cookies[COOKIE_NAME]
  if (method !== 'GET' || cookie === undefined) return false
  return tokens.some((token) => {
    const { value: payload } = fastifyCookie.unsign(cookie, token)
    return payload?.startsWith(PAYLOAD_PREFIX) && env.now() <= Number(payload.slice(PAYLOAD_PREFIX.length))
  })
}
