import { Counter, Gauge, type Registry } from 'prom-client'

/** The label values, in the order of the label names, followed by the value. */
export type MetricSample = readonly [...labels: string[], value: number]

type CollectSamples = () => MetricSample[] | Promise<MetricSample[]>

/** Registers metrics whose series are exactly those that `collectSamples` returns at each scrape. */
export function createSampledMetrics(registry: Registry) {
  const createRegistrar =
    (MetricType: typeof Gauge | typeof Counter, suffix: string) =>
    (name: string, help: string, labelNames: string[], collectSamples: CollectSamples): void => {
      const metric: Gauge | Counter = new MetricType({
        name: `thor_${name}${suffix}`,
        help,
        labelNames,
        registers: [registry],
        async collect() {
          const samples = await collectSamples()
          metric.reset()
          for (const sample of samples)
            metric.labels(...(sample.slice(0, -1) as string[])).inc(sample.at(-1) as number)
        },
      })
    }
  return { addGauge: createRegistrar(Gauge, ''), addCounter: createRegistrar(Counter, '_total') }
}
