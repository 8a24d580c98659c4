import { ThorError } from '../../../actors/core/error.ts'
import type { Role } from '../../../runtime/base/roles.ts'
import type { HealthRegistry } from '../../../runtime/observability/health-registry.ts'
import type { Metrics } from '../../../runtime/observability/metrics.ts'
import type { ProcessState } from '../../../runtime/process/thor.ts'
import type { LoadStatus } from '../../../runtime/sweeps/load-status.ts'
import type { App } from '../common/app.ts'

const tags = ['probes']

interface Dependencies {
  readonly roles: readonly Role[]
  readonly health: HealthRegistry
  readonly metrics: Metrics
  readonly loadStatus: LoadStatus
  readonly getState: () => ProcessState
}

/** These routes need no token: they show names from the view definitions, and never a key or a value. */
export function registerProbeRoutes(
  app: App,
  { roles, health, metrics, loadStatus, getState }: Dependencies,
): void {
  app.get('/healthz', { schema: { tags, summary: 'Liveness probe, with the failing parts' } }, (_, reply) => {
    const [failures, stalls] = [health.getFailures(), health.getStalls()]
    const failing = [...failures, ...stalls].map(({ part }) => part)
    // A restart fixes neither a server's outage, nor a stall that the outage may have caused.
    if (stalls.length > 0 && failures.length === 0)
      return reply.code(503).send({ status: 'stalled', failing })
    return { status: failing.length > 0 ? 'degraded' : 'ok', failing }
  })

  app.get('/readyz', { schema: { tags, summary: 'Readiness probe' } }, () => {
    if (getState() !== 'running') throw new ThorError('unavailable', `The process is ${getState()}.`)
    // An output that is refilling leaves the process ready, so that it can serve the others.
    if (roles.includes('api') && loadStatus.loading.length > 0) {
      throw new ThorError('loading', `The first load of ${loadStatus.loading.join(', ')} is not complete.`)
    }
    return { status: 'ready' }
  })

  app.get('/metrics', { schema: { tags, summary: 'Prometheus metrics' } }, async (_, reply) =>
    reply.type(metrics.registry.contentType).send(await metrics.registry.metrics()),
  )
}
