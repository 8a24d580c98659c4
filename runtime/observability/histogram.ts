import type { Metric, Registry } from 'prom-client'

/** From 2 ms to 1 s, where the median and p99 lie, each bound is at most 1.5 times the previous one. */
export const FINE_BUCKETS_MS = [
  1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 40, 50, 70, 100, 150, 200, 300, 400, 500, 700, 1000, 2000, 3000, 5000,
  10_000, 30_000, 60_000, 300_000, 1_800_000,
]
export const COARSE_BUCKETS_MS = [1, 2, 5, 10, 25, 50, 100, 250, 1000, 5000]

/** One series of a histogram, as plain numbers: prom-client would hash the labels on every observation. */
export class HistogramSeries {
  /** The last bucket counts the values above every bound. */
  readonly bucketCounts: Float64Array
  sumMs = 0
  readonly #boundsMs: readonly number[]

  constructor(boundsMs: readonly number[]) {
    this.#boundsMs = boundsMs
    this.bucketCounts = new Float64Array(boundsMs.length + 1)
  }

  /** A negative duration, which clock skew can produce, counts as zero. */
  observe(durationMs: number): void {
    let bucket = 0
    while (bucket < this.#boundsMs.length && durationMs > (this.#boundsMs[bucket] as number)) bucket++
    ;(this.bucketCounts[bucket] as number)++
    if (durationMs > 0) this.sumMs += durationMs
  }
}

/** Registers a histogram in seconds. Returns a function that gets the series for a set of labels. */
export function registerHistogram(
  registry: Registry,
  name: string,
  help: string,
  boundsMs: readonly number[],
) {
  const entries = new Map<string, { labels: Record<string, string>; series: HistogramSeries }>()
  const bounds = [...boundsMs.map((ms) => ms / 1000), '+Inf']

  const collectValues = () =>
    [...entries.values()].flatMap(({ labels, series: { bucketCounts, sumMs } }) => {
      let count = 0
      const buckets = bounds.map((le, bucket) => {
        count += bucketCounts[bucket] as number
        return { metricName: `${name}_bucket`, labels: { ...labels, le }, value: count }
      })
      return [
        ...buckets,
        { metricName: `${name}_sum`, labels, value: sumMs / 1000 },
        { metricName: `${name}_count`, labels, value: count },
      ]
    })
  const descriptor = { name, help, type: 'histogram' }
  const metric = { ...descriptor, get: async () => ({ ...descriptor, values: collectValues() }) }
  registry.registerMetric(metric as unknown as Metric)

  return (labels: Record<string, string>): HistogramSeries => {
    const id = Object.values(labels).join('/')
    return entries.getOrInsertComputed(id, () => ({ labels, series: new HistogramSeries(boundsMs) })).series
  }
}
