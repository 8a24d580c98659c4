import { expect, test, vi } from 'vitest'
import { compileViews } from '../../../actors/view/config.ts'
import { PinnedJobs } from '../../../runtime/highway/pinned-jobs.ts'
import { ITEM_VIEWS } from '../../support/fixtures/item-view.ts'
import { createManualClock } from '../../support/memory-services.ts'

const [view] = compileViews({ views: [ITEM_VIEWS.basic] })

test("a pinned job is not repeated indefinitely if the writer's clock is behind the router's", async () => {
  const env = createManualClock(10_000)
  const stamps = new Map()
  const store = { getCollection: () => ({ readStamps: async () => stamps }) }
  const enqueuePinned = vi.fn(async (_view, keys) => {
    for (const key of keys) stamps.set(key, { writtenAt: new Date(env.nowMs - 50) })
  })
  const jobs = new PinnedJobs({ env, store, highway: { enqueuePinned } })

  await jobs.enqueue(view, ['1'])
  for (; env.nowMs < 60_000; env.nowMs += 500) await jobs.reenqueueLostJobs()
  expect(enqueuePinned.mock.calls.flatMap(([, keys]) => keys)).toEqual(['1', '1'])
})
