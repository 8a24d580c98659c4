import { afterEach, beforeEach, expect, test, vi } from 'vitest'
import { SectionThrottle } from '../../../../runtime/actor-system/section-throttle.ts'
import { createSystemEnvironment } from '../../../../runtime/adapters/node/environment.ts'
import { OffsetTracker } from '../../../../runtime/messaging/offset-tracker.ts'

beforeEach(() => void vi.useFakeTimers({ now: 0 }))
afterEach(() => void vi.useRealTimers())

function createHarness(maxKeys = 10) {
  const [offsets, revocation, rebuilds] = [new OffsetTracker(), new AbortController(), []]
  const throttle = new SectionThrottle({
    env: createSystemEnvironment(console),
    intervalMs: 1000,
    maxKeys,
    signal: revocation.signal,
    rebuild(key, releaseOffset) {
      rebuilds.push(`${key}@${Date.now()}`)
      releaseOffset()
    },
  })
  let offset = 0
  function sendSignal(key) {
    const holdOffset = () => offsets.hold(0, offset)
    holdOffset()()
    if (!throttle.tryDefer(key, holdOffset)) rebuilds.push(`${key}@${Date.now()}`)
    offset++
  }
  return { offsets, revocation, rebuilds, sendSignal }
}

test('continuous signals cause one rebuild per interval, and the offset keeps advancing', async () => {
  const { offsets, rebuilds, sendSignal } = createHarness()
  for (let count = 0; count < 25; count++) {
    sendSignal('a')
    await vi.advanceTimersByTimeAsync(100)
  }
  // After a crash now, consumption would restart from the first unacknowledged signal.
  expect(offsets.getCommittableOffset(0)).toBe(20)
  await vi.runAllTimersAsync()
  expect(rebuilds).toEqual(['a@0', 'a@1000', 'a@2000', 'a@3000'])
  expect(offsets.getCommittableOffset(0)).toBe(25)
})

test('a revocation, or more than maxKeys keys, ends a window immediately', async () => {
  const { offsets, revocation, rebuilds, sendSignal } = createHarness(2)
  for (const key of 'aabbc') sendSignal(key)
  revocation.abort()
  await vi.advanceTimersByTimeAsync(0)
  expect(rebuilds).toEqual(['a@0', 'b@0', 'a@0', 'c@0', 'b@0'])
  expect(offsets.isDrained).toBe(true)
})
