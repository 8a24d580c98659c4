import { expect, test } from 'vitest'
import {
  diffSnapshots,
  getFreshnessQuantileMs,
  getRatePerSecond,
  mergeTrailingIntervals,
} from '../../../api/console/ui/overview/metrics-interval.ts'

const createSnapshot = (atMs, writes) => ({
  atMs,
  processes: Object.entries(writes).map(([id, total]) => ({ id, counts: { writes: { '': total } } })),
})

test('a process that joins or stops responding causes no spike in a rate', () => {
  const intervals = [
    diffSnapshots(createSnapshot(0, { a: 100, b: 5000 }), createSnapshot(1000, { a: 110, c: 9000 })),
    diffSnapshots(
      createSnapshot(1000, { a: 110, c: 9000 }),
      createSnapshot(2000, { a: 120, b: 5500, c: 9020 }),
    ),
  ]
  expect(intervals.map((interval) => getRatePerSecond(interval, 'writes'))).toEqual([10, 30])
  expect(getRatePerSecond(mergeTrailingIntervals(intervals, 2000, 5000), 'writes')).toBe(20)
  expect(getRatePerSecond(mergeTrailingIntervals(intervals, 2000, 1000), 'writes')).toBe(30)
})

test('quantiles are computed from buckets in any order', () => {
  const interval = { counts: { freshness: { 1: 99, 0.01: 0, 0.02: 80, '+Inf': 100 } } }
  expect(getFreshnessQuantileMs(interval, 0.4)).toBe(15)
  expect(getFreshnessQuantileMs(interval, 0.999)).toBe(1000)
  expect(getFreshnessQuantileMs({ counts: {} }, 0.5)).toBeNull()
})
