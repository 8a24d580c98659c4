import type { ClusterMetrics } from '../../../../runtime/inspection/metrics-inspector.ts'
import type { MetricsSnapshot } from '../../../../runtime/ports/peers.ts'

type TotalsByLabel = Record<string, number>
type Counts = MetricsSnapshot['counts']

/** Uses the browser's clock, because a load balancer may send each request to a process with a different clock. */
export type TimedSnapshot = ClusterMetrics & { readonly atMs: number }

/** The increase of the cluster's counters between two times. */
export interface MetricsInterval {
  readonly fromMs: number
  readonly toMs: number
  readonly counts: Partial<Counts>
}

/** Includes only the processes that are in both snapshots. A restarted process has a new id. */
export function diffSnapshots(before: TimedSnapshot, after: TimedSnapshot): MetricsInterval {
  const counts: Partial<Counts> = {}
  for (const process of after.processes) {
    const earlier = before.processes.find(({ id }) => id === process.id)
    if (!earlier) continue
    addCounts(counts, process.counts, 1)
    addCounts(counts, earlier.counts, -1)
  }
  return { fromMs: before.atMs, toMs: after.atMs, counts }
}

/** Merges the intervals that end in the `windowMs` up to and including `toMs`. */
export function mergeTrailingIntervals(
  intervals: readonly MetricsInterval[],
  toMs: number,
  windowMs: number,
): MetricsInterval {
  const included = intervals.filter((interval) => interval.toMs <= toMs && interval.toMs > toMs - windowMs)
  const counts: Partial<Counts> = {}
  for (const interval of included) addCounts(counts, interval.counts, 1)
  return { fromMs: included[0]?.fromMs ?? toMs, toMs, counts }
}

function addCounts(total: Partial<Counts>, addend: Partial<Counts>, sign: 1 | -1): void {
  for (const [metric, values] of Object.entries(addend) as [keyof Counts, TotalsByLabel][]) {
    const totals = total[metric] ?? {}
    for (const [label, value] of Object.entries(values)) totals[label] = (totals[label] ?? 0) + sign * value
    total[metric] = totals
  }
}

export const getRatePerSecond = (
  { fromMs, toMs, counts }: MetricsInterval,
  metric: keyof Counts,
  label = '',
) => (toMs > fromMs ? ((counts[metric]?.[label] ?? 0) * 1000) / (toMs - fromMs) : null)

/** Interpolates linearly within a bucket, as Prometheus does. Returns null if there are no samples. */
export function getFreshnessQuantileMs(
  { counts: { freshness = {} } }: MetricsInterval,
  quantile: number,
): number | null {
  const { '+Inf': total = 0, ...finiteBuckets } = freshness
  if (total === 0) return null
  const rank = quantile * total
  const buckets = Object.entries(finiteBuckets).map(([seconds, cumulativeCount]) => ({
    upperBoundMs: Number(seconds) * 1000,
    cumulativeCount,
  }))
  let previous = { upperBoundMs: 0, cumulativeCount: 0 }
  for (const bucket of buckets.sort((a, b) => a.upperBoundMs - b.upperBoundMs)) {
    if (bucket.cumulativeCount >= rank) {
      const widthMs = bucket.upperBoundMs - previous.upperBoundMs
      const sampleCount = bucket.cumulativeCount - previous.cumulativeCount
      return previous.upperBoundMs + (widthMs * (rank - previous.cumulativeCount)) / sampleCount
    }
    previous = bucket
  }
  return previous.upperBoundMs
}
