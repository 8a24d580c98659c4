import { expect, test, vi } from 'vitest'
import { OffsetTracker } from '../../../../runtime/messaging/offset-tracker.ts'
import { HealthRegistry } from '../../../../runtime/observability/health-registry.ts'
import { StallDetector } from '../../../../runtime/observability/stall-detector.ts'
import { JobRunner } from '../../../../runtime/supervision/job-runner.ts'
import {
  createManualClock,
  createMemoryServices,
  createTestSignal,
} from '../../../support/memory-services.ts'
import { waitUntil } from '../../../support/wait-until.ts'

test('a consumer is stalled only while messages are undelivered and its handler is not running', () => {
  const env = createManualClock()
  const health = new HealthRegistry(env, 10_000)
  const [detector, tracker] = [new StallDetector(health, 'reader'), new OffsetTracker()]
  const getStallsAfterTimeout = (high) => {
    detector.observe(tracker.hasUndeliveredMessages([{ partition: 0, low: 0, high, committed: 0 }]))
    env.nowMs += 100_000
    return health.getStalls().map(({ part }) => part)
  }
  expect(getStallsAfterTimeout(0)).toEqual([])
  expect(getStallsAfterTimeout(5)).toEqual(['reader'])
  void detector.trackTask(new Promise(() => {}))
  expect(getStallsAfterTimeout(5)).toEqual([])
})

test('a worker is stalled only while jobs are due and it is running none', async () => {
  const env = createManualClock()
  const { health, jobs } = createMemoryServices({ env, options: { stallMs: 40 } })
  const queue = jobs.getQueue('highway')
  const [processSpy, hasDueJobsSpy] = [
    vi.spyOn(queue, 'process').mockResolvedValue(),
    vi.spyOn(queue, 'hasDueJobs'),
  ]
  const getStallsAfterTimeout = async () => {
    hasDueJobsSpy.mockClear()
    await waitUntil(() => expect(hasDueJobsSpy).toHaveResolved())
    env.nowMs += 1000
    return health.getStalls().map(({ part }) => part)
  }
  void new JobRunner({ env, health, jobs, stallMs: 40 }).run(
    'highway',
    1,
    () => new Promise(() => {}),
    createTestSignal(),
  )
  expect(await getStallsAfterTimeout()).toEqual([])
  await queue.add([{ data: 1 }])
  expect(await getStallsAfterTimeout()).toEqual(['highway queue'])
  const [, handleJob] = processSpy.mock.calls[0]
  void handleJob(1)
  expect(await getStallsAfterTimeout()).toEqual([])
})
