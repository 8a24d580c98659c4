import { z } from 'zod'
import { ThorError } from '../../../actors/core/error.ts'
import { parseKey } from '../../../actors/core/key.ts'
import { LANES, type RebuildCause } from '../../../actors/lifecycle/mailbox.ts'
import { getView } from '../../../actors/view/accessors.ts'
import type { View } from '../../../actors/view/view.ts'
import type { ActorSystem, ActorSystems } from '../../../runtime/actor-system/actor-system.ts'
import type { KeyExplainer } from '../../../runtime/audit/key-explainer.ts'
import type { Role } from '../../../runtime/base/roles.ts'
import type { ActorInspector } from '../../../runtime/inspection/actor-inspector.ts'
import type { BacklogInspector } from '../../../runtime/inspection/backlog-inspector.ts'
import type { MetricsInspector } from '../../../runtime/inspection/metrics-inspector.ts'
import { PEER_IDLE_TIMEOUT_MS } from '../../../runtime/ports/peers.ts'
import { toDisplayJson } from '../../../runtime/read-path/display-json.ts'
import type { App } from '../common/app.ts'
import { mapToUnavailable } from '../common/problem.ts'
import { parseViewAndKey, requestSchemas } from '../common/request-schemas.ts'

/** Fits a page of a sweep with keys of the maximum length. */
const MAX_REBUILD_REQUEST_BYTES = 8 << 20
const KEEPALIVE_INTERVAL_MS = PEER_IDLE_TIMEOUT_MS / 5

const rebuildRequestSchema = z.object({
  view: z.string(),
  keys: z.array(z.string()),
  sections: z.array(z.string()).nullable(),
  lane: z.enum(LANES),
  // Not an enum, because a newer process may send a cause that this one does not know.
  cause: z.string().transform((cause) => cause as RebuildCause),
  reason: z.string().optional(),
  pinned: z.boolean().optional(),
  atMs: z.number(),
})

interface Dependencies {
  readonly views: readonly View[]
  readonly roles: readonly Role[]
  readonly actorSystems: ActorSystems
  readonly actorInspector: ActorInspector
  readonly backlogInspector: BacklogInspector
  readonly metricsInspector: MetricsInspector
  readonly keyExplainer: KeyExplainer
}

/** The server side of the `Peers` port, under `/peer/`. */
export function registerPeerRoutes(app: App, dependencies: Dependencies): void {
  const { views, roles, actorSystems, actorInspector, backlogInspector, metricsInspector, keyExplainer } =
    dependencies
  app.setReplySerializer((payload) => toDisplayJson(payload))

  app.post(
    '/ask',
    { bodyLimit: MAX_REBUILD_REQUEST_BYTES, schema: { hide: true, body: rebuildRequestSchema } },
    async ({ body }, reply) => {
      // This process may have taken over the address of a host that died.
      if (!roles.includes('host'))
        throw new ThorError('conflict', `This process has the roles ${roles.join(', ')}; expected host.`)
      const { view: viewName, ...request } = body
      const { keyType } = getView(views, viewName)
      const keys = request.keys.map((key) => parseKey(keyType, key))
      // JSON allows leading whitespace, which serves as a keepalive.
      const { raw } = reply.hijack()
      raw.writeHead(200, { 'content-type': 'application/json' })
      const keepalive = setInterval(() => raw.write(' '), KEEPALIVE_INTERVAL_MS)
      const responses = await (actorSystems.get(viewName) as ActorSystem).requestRebuild({ ...request, keys })
      clearInterval(keepalive)
      raw.end(JSON.stringify(responses))
    },
  )

  app.post(
    '/report',
    { schema: { hide: true, body: z.object({ view: z.string(), key: z.string() }) } },
    ({ body }) => actorInspector.getLocalReport(getView(views, body.view), body.key),
  )

  app.post('/backlog', { schema: { hide: true, body: z.object({ limit: z.int().min(1) }) } }, ({ body }) =>
    backlogInspector.getLocalBacklog(body.limit),
  )

  app.post('/figures', { schema: { hide: true } }, () => metricsInspector.getLocalSnapshot())

  app.post('/comparison', { schema: { hide: true, body: requestSchemas.viewAndKey } }, ({ body }) => {
    const { view, key } = parseViewAndKey(views, body)
    return mapToUnavailable('A source or the store', keyExplainer.compareDocuments(view, key))
  })
}
