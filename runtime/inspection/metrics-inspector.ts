import { getErrorMessage } from '../../actors/core/error.ts'
import type { Lane } from '../../actors/lifecycle/mailbox.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'
import type { Metrics } from '../observability/metrics.ts'
import type { CounterName, MetricsSnapshot, Peers } from '../ports/peers.ts'
import type { ClusterMembership } from '../state/cluster-membership.ts'

/** Without one of these roles nothing fails, and the lag may even be zero. */
const MISSING_ROLE_WARNINGS = {
  router: 'No router is running, so no change of a database is read.',
  host: 'No host is running, so live changes wait.',
  worker: 'No worker is running, so the Highway, retries and sweeps wait.',
}

/** Sums the samples of one metric, like PromQL's `sum by`. */
interface Aggregation {
  readonly metric: string
  readonly seriesSuffix?: string
  readonly lane?: Lane
  readonly groupBy?: readonly string[]
}

const AGGREGATIONS: Record<CounterName, Aggregation> = {
  changes: { metric: 'changes_total' },
  writes: { metric: 'writes_total' },
  coalesced: { metric: 'coalesced_total', lane: 'live' },
  freshness: { metric: 'freshness_seconds', seriesSuffix: '_bucket', lane: 'live', groupBy: ['le'] },
  sectionSeconds: { metric: 'section_seconds', seriesSuffix: '_sum', groupBy: ['view', 'section'] },
  sectionBatches: { metric: 'section_seconds', seriesSuffix: '_count', groupBy: ['view', 'section'] },
  sectionErrors: { metric: 'section_errors_total', groupBy: ['view', 'section'] },
  routes: { metric: 'route_signals_total', groupBy: ['view', 'route'] },
}

interface RegistrySample {
  readonly metricName?: string
  readonly labels: Partial<Record<string, string | number>>
  readonly value: number
}

export interface ClusterMetrics {
  /** Not summed, so that a process that starts, stops or times out causes no jump in a rate. */
  readonly processes: readonly MetricsSnapshot[]
  readonly warnings: readonly string[]
}

interface Dependencies {
  readonly peers: Peers
  readonly membership: ClusterMembership
  readonly health: HealthRegistry
  readonly metrics: Metrics
}

/** Collects the health and the main counters of every process, for the console. */
export class MetricsInspector {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async getClusterMetrics(): Promise<ClusterMetrics> {
    const { peers, membership } = this.#dependencies
    const { aliveMembers, self } = membership
    const runningRoles = new Set<string>([self, ...aliveMembers].flatMap(({ roles }) => roles))
    const warnings = Object.entries(MISSING_ROLE_WARNINGS).flatMap(([role, warning]) =>
      runningRoles.has(role) ? [] : warning,
    )
    const addWarning = (error: unknown) => {
      warnings.push(getErrorMessage(error))
      return []
    }
    const otherMembers = aliveMembers.filter(({ id }) => id !== self.id)
    const snapshots = await Promise.all([
      this.getLocalSnapshot(),
      ...otherMembers.map(({ address }) => peers.getMetricsSnapshot(address).catch(addWarning)),
    ])
    return { processes: snapshots.flat(), warnings }
  }

  async getLocalSnapshot(): Promise<MetricsSnapshot> {
    const { membership, health } = this.#dependencies
    const counts = await Promise.all(
      Object.entries(AGGREGATIONS).map(async ([name, aggregation]) => [
        name,
        await this.#aggregate(aggregation),
      ]),
    )
    const { id, address, roles } = membership.self
    const stalls = health
      .getStalls()
      .map((stall) => ({ ...stall, message: 'No progress within THOR_STALL_MS.' }))
    return {
      id,
      address,
      roles,
      problems: [...health.getFailures(), ...stalls],
      counts: Object.fromEntries(counts),
    }
  }

  async #aggregate({
    metric,
    seriesSuffix = '',
    lane,
    groupBy = [],
  }: Aggregation): Promise<Record<string, number>> {
    const samples: readonly RegistrySample[] =
      (await this.#dependencies.metrics.registry.getSingleMetric(`thor_${metric}`)?.get())?.values ?? []
    const sums: Record<string, number> = {}
    for (const { metricName = '', labels, value } of samples) {
      if (!metricName.endsWith(seriesSuffix) || (lane && labels.lane !== lane)) continue
      const group = groupBy.map((label) => labels[label]).join(' ')
      sums[group] = (sums[group] ?? 0) + value
    }
    return sums
  }
}
