import Fastify from 'fastify'
import { HIGHWAY_QUEUE } from '../../runtime/highway/highway.ts'
import type { JobQueues } from '../../runtime/ports/jobs.ts'
import { RETRY_QUEUE } from '../../runtime/retries/retry-queue.ts'
import { SWEEP_LANES } from '../../runtime/state/sweep.ts'
import { createAuthHook } from '../http/common/access.ts'
import type { App } from '../http/common/app.ts'
import { mapToUnavailable } from '../http/common/problem.ts'
import { memoizeAsync } from './memoize-async.ts'
import {
  type CookieDependencies,
  hasValidCookie,
  QUEUE_BOARD_PATH,
  registerCookieRoutes,
} from './queue-board-cookie.ts'

const QUEUE_NAMES = [HIGHWAY_QUEUE, RETRY_QUEUE, ...SWEEP_LANES]
const CONTENT_SECURITY_POLICY =
  "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
const WEB_FONT_LINK = /<link href="https:[^>]*>/g

export interface QueueBoardDependencies extends CookieDependencies {
  readonly jobs: Pick<JobQueues, 'getRawQueue'>
}

/** Registers the cookie routes and, if the job queues are BullMQ's, Bull Board. */
export async function registerQueueBoardRoutes(
  app: App,
  dependencies: QueueBoardDependencies,
): Promise<void> {
  const { jobs, tokens } = dependencies
  // A separate scope keeps the cookie hooks off all other routes.
  await app.register(async (scope: App) => {
    await registerCookieRoutes(scope, dependencies)
    const getRawQueue = jobs.getRawQueue?.bind(jobs)
    if (!getRawQueue) return
    const getBoard = memoizeAsync(async () => createBoard(QUEUE_NAMES.map(getRawQueue)))
    const authenticate = createAuthHook(tokens)

    for (const path of [QUEUE_BOARD_PATH, `${QUEUE_BOARD_PATH}/*`]) {
      scope.get(path, { schema: { hide: true } }, async (request, reply) => {
        if (!hasValidCookie(request, dependencies)) await authenticate(request)
        const board = await mapToUnavailable('Redis', getBoard())
        reply.hijack().raw.setHeader('content-security-policy', CONTENT_SECURITY_POLICY)
        board.handleRequest(request.raw, reply.raw)
      })
    }
  })
}

/** Bull Board is a separate Fastify instance with no port, so that it can be loaded on the first request. */
async function createBoard(queues: readonly object[]) {
  const [{ createBullBoard }, { BullMQAdapter }, { FastifyAdapter }] = await Promise.all([
    import('@bull-board/api'),
    import('@bull-board/api/bullMQAdapter'),
    import('@bull-board/fastify'),
  ])
  const serverAdapter = new FastifyAdapter().setBasePath(QUEUE_BOARD_PATH)
  createBullBoard({
    // Read-only: pausing a queue here would stall Thor without any record in MongoDB.
    queues: queues.map(
      (queue) =>
        new BullMQAdapter(queue as ConstructorParameters<typeof BullMQAdapter>[0], { readOnlyMode: true }),
    ),
    serverAdapter,
    options: { uiConfig: { boardTitle: 'Thor queues' } },
  })
  const server = Fastify()
  server.addHook('onSend', async (_, reply, payload) =>
    typeof payload === 'string' && String(reply.getHeader('content-type')).startsWith('text/html')
      ? payload.replace(WEB_FONT_LINK, '')
      : payload,
  )
  await server.register(serverAdapter.registerPlugin(), { prefix: QUEUE_BOARD_PATH })
  await server.ready()
  return { handleRequest: server.routing }
}
