import { expect, test } from 'vitest'
import { ConsumerLag } from '../../../../runtime/messaging/consumer-lag.ts'
import { OffsetTracker } from '../../../../runtime/messaging/offset-tracker.ts'

test('the lag in seconds follows the oldest unfinished message through a long backlog', () => {
  const tracker = new OffsetTracker()
  const lag = new ConsumerLag(tracker)
  for (let second = 1; second <= 5000; second++) {
    tracker.brokerOffsets = [{ partition: 0, low: 0, high: second * 10, committed: 0 }]
    lag.recordSample(second * 1000)
  }
  expect([lag.messageCount, lag.sinceMs]).toEqual([50_000, 1000])
  tracker.deliveredOffsets.set(0, 49_900)
  expect([lag.messageCount, lag.sinceMs]).toEqual([100, 4_991_000])
  tracker.deliveredOffsets.set(0, 50_000)
  expect([lag.messageCount, lag.sinceMs]).toEqual([0, Infinity])
})
