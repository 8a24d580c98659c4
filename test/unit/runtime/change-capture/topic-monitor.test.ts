import { expect, test, vi } from 'vitest'
import { TopicMonitor } from '../../../../runtime/change-capture/topic-monitor.ts'
import { createManualClock } from '../../../support/memory-services.ts'

const POLL_INTERVAL_MS = 5000

/** `poll` applies `changes` to the state of one table, and advances the clock by one interval for each poll. */
function createHarness(messageCount) {
  const env = createManualClock()
  const state = { messageCount, count: 0, confirmedPosition: 0n, outage: undefined }
  const reportGap = vi.fn()
  const monitor = new TopicMonitor({ env, reportGap, countMessages: async () => state.messageCount })
  async function poll(changes = {}, pollCount = 1) {
    const { count, confirmedPosition, outage } = Object.assign(state, changes)
    env.nowMs += POLL_INTERVAL_MS
    const problems = await monitor.poll([], {
      log: { endPosition: 100n, confirmedPosition },
      outage,
      writeCounters: [{ table: 'public.item', topics: ['shop.public.item'], count }],
    })
    return pollCount > 1 ? poll({}, pollCount - 1) : problems
  }
  return { poll, reportGap }
}

test('a paused connector is reported, and needs no sweep when it resumes', async () => {
  const { poll, reportGap } = createHarness(10)
  await poll({}, 4)
  for (const count of [1, 2, 3]) await poll({ count })
  expect(await poll({}, 5)).toEqual([])
  expect(await poll()).toEqual([expect.stringContaining('no message has reached topic "shop.public.item"')])
  expect(await poll({ messageCount: 13, confirmedPosition: 100n })).toEqual([])
  expect(reportGap).not.toHaveBeenCalled()
})

test('a write that the connector has skipped is a gap once the topic has messages', async () => {
  const { poll, reportGap } = createHarness(0)
  await poll()
  expect(await poll({ count: 1, confirmedPosition: 100n }, 7)).toHaveLength(1)
  await poll({ outage: 'restarting' })
  expect(reportGap).not.toHaveBeenCalled()
  await poll({ outage: undefined, messageCount: 1 }, 2)
  expect(reportGap.mock.calls).toEqual([[expect.objectContaining({ isLoss: true })]])
})

test('writes that are counted after their messages, and a counter reset, are not reported', async () => {
  const { poll } = createHarness(10)
  for (const count of [1, 2, 3, 4]) await poll({ count })
  await poll({ count: 0 }, 100)
  expect(await poll({ count: 1000 }, 100)).toEqual([])
})

test('writes during an outage of the connector are not reported', async () => {
  const { poll } = createHarness(0)
  await poll({ outage: 'stopped' })
  await poll({ count: 1 })
  expect(await poll({ outage: undefined }, 100)).toEqual([])
})
