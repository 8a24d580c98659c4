import { expect, test, vi } from 'vitest'
import { JobRunner } from '../../../../runtime/supervision/job-runner.ts'
import { SweepRunner } from '../../../../runtime/sweeps/sweep-runner.ts'
import {
  createManualClock,
  createMemoryServices,
  createTestSignal,
} from '../../../support/memory-services.ts'
import { waitUntil } from '../../../support/wait-until.ts'

test("a failing sweep's job id is not part of the health part's name, and its failure expires", async () => {
  const env = createManualClock()
  const services = createMemoryServices({ env })
  const { health, jobs, sweeps } = services
  const findSpy = vi
    .spyOn(sweeps, 'find')
    .mockImplementation(async ({ jobId }) =>
      jobId === 'healthy' ? [] : Promise.reject(new Error('Timed out.')),
    )
  void new SweepRunner({ ...services, jobRunner: new JobRunner({ env, health, jobs, stallMs: 40 }) }).run(
    createTestSignal(),
  )
  await jobs.getQueue('fanout').add(['kim@shop', 'lee@shop', 'healthy'].map((job) => ({ data: { job } })))
  await waitUntil(() => expect(findSpy).toHaveResolved())
  expect(health.getFailures()).toEqual([
    { part: 'fanout sweeps', message: 'kim@shop: Timed out.', sinceMs: 0 },
  ])

  findSpy.mockReturnValue(new Promise(() => {}))
  env.nowMs = 60_000
  expect(health.getFailures()).toEqual([])
})
