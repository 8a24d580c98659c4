import { hash, timingSafeEqual } from 'node:crypto'
import type { FastifyRequest } from 'fastify'
import { ThorError } from '../../../actors/core/error.ts'

export type AuthHook = (request: FastifyRequest) => Promise<void>

export const isLoopback = (host: string) => /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host)

/** `timingSafeEqual` requires inputs of equal length, so tokens are compared by hash. */
const hashToken = (token: string) => hash('sha256', token, 'buffer')

/** Creates the hook for every route that changes state or exposes more than the public outputs do. */
export function createAuthHook(tokens: readonly string[]): AuthHook {
  return tokens.length > 0 ? createBearerTokenHook(tokens) : requireLoopbackOrigin
}

function createBearerTokenHook(tokens: readonly string[]): AuthHook {
  const acceptedHashes = tokens.map(hashToken)
  return async ({ headers }) => {
    const receivedHash = hashToken(/^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '')
    if (acceptedHashes.some((acceptedHash) => timingSafeEqual(acceptedHash, receivedHash))) return
    throw new ThorError(
      'unauthorized',
      'Header "Authorization" is missing or invalid; expected "Bearer <token>" with a token from THOR_TOKEN.',
    )
  }
}

/** Checks the Host header as well as the origin, to prevent DNS rebinding. */
async function requireLoopbackOrigin({ headers, host, hostname }: FastifyRequest): Promise<void> {
  const serverOrigin = `http://${host}`
  const { origin = serverOrigin, 'sec-fetch-site': fetchSite = 'none' } = headers
  const isSameOrigin = origin === serverOrigin && (fetchSite === 'none' || fetchSite === 'same-origin')
  if (isSameOrigin && isLoopback(hostname)) return
  throw new ThorError(
    'other-site',
    'THOR_TOKEN is not set, so only same-origin requests to a loopback host are accepted. ' +
      `Received Host "${host}", Origin "${origin}" and Sec-Fetch-Site "${fetchSite}".`,
  )
}
