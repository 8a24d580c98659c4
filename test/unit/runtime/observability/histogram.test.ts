import { Registry } from 'prom-client'
import { expect, test } from 'vitest'
import { registerHistogram } from '../../../../runtime/observability/histogram.ts'

test('a histogram is cumulative, is in seconds, and has inclusive upper bounds', async () => {
  const registry = new Registry()
  const series = registerHistogram(registry, 'thor_x', 'X.', [1, 10])({ lane: 'live' })
  for (const durationMs of [-5, 1, 2, 10, 987]) series.observe(durationMs)
  expect((await registry.metrics()).trim().split('\n').slice(1)).toEqual([
    '# TYPE thor_x histogram',
    'thor_x_bucket{lane="live",le="0.001"} 2',
    'thor_x_bucket{lane="live",le="0.01"} 4',
    'thor_x_bucket{lane="live",le="+Inf"} 5',
    'thor_x_sum{lane="live"} 1',
    'thor_x_count{lane="live"} 5',
  ])
})
