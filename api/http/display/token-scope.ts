import type { AuthHook } from '../common/access.ts'
import type { App } from '../common/app.ts'
import { problemSchema } from '../common/problem.ts'

const unauthorizedResponse = {
  description: 'The bearer token is missing or invalid.',
  content: { 'application/problem+json': { schema: problemSchema } },
}

/** Makes every route that is later added to `scope` require the token, and declare that in OpenAPI. */
export function requireToken(scope: App, authenticate: AuthHook): void {
  // This hook runs before validation, so a response without the token does not depend on the key.
  scope.addHook('onRequest', authenticate)
  // Errors need the header too: a shared cache may store a 404 that has none.
  scope.addHook('onSend', (_request, reply, _payload, done) => {
    reply.header('cache-control', 'private, no-cache')
    done()
  })
  scope.addHook('onRoute', (route) => {
    const response = { ...(route.schema?.response as object), 401: unauthorizedResponse }
    route.schema = { ...route.schema, security: [{ token: [] }], response }
  })
}
