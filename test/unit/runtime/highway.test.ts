import { expect, test } from 'vitest'
import { Highway } from '../../../runtime/highway/highway.ts'
import { intercept } from '../../support/faults/intercept.ts'
import { itemView } from '../../support/fixtures/compiled-item-view.ts'
import { createManualClock, createMemoryServices, createTestSignal } from '../../support/memory-services.ts'

const MINUTE_MS = 60_000

function createHarness() {
  const env = createManualClock()
  const { highway, jobs, store } = createMemoryServices({ env })
  const startWorker = () =>
    void jobs.getQueue('highway').process(10, async () => ({ result: [] }), createTestSignal())
  const countRecords = () =>
    Promise.all(
      [store.records.highwayRequests, store.records.highwayResults].map(
        async (records) => (await records.find()).length,
      ),
    )
  /** The same store, with an empty queue. */
  const createWipedHighway = () => new Highway({ env, store, jobs: createMemoryServices({ env }).jobs })
  return { env, highway, store, startWorker, countRecords, createWipedHighway }
}

test('a request that finishes while its caller waits is not recorded, and one that does not is', async () => {
  const { highway, startWorker, countRecords } = createHarness()
  expect(await highway.enqueueAndWait(itemView, ['1'], {}, 0)).toMatchObject({ state: 'waiting' })
  expect(await countRecords()).toEqual([1, 0])
  startWorker()
  expect(await highway.enqueueAndWait(itemView, ['1'], {}, MINUTE_MS)).toMatchObject({ state: 'done' })
  expect(await countRecords()).toEqual([1, 0])
})

test('a finished request is not run again after a wipe, and its result is removed after an hour', async () => {
  const { env, highway, startWorker, countRecords, createWipedHighway } = createHarness()
  const ids = await Promise.all(Array.from({ length: 1001 }, () => highway.enqueue(itemView, ['1'])))
  startWorker()
  await highway.getStatus(ids.at(-1), MINUTE_MS)
  await highway.reconcileJobs()
  expect(await countRecords()).toEqual([0, 1001])

  const wipedHighway = createWipedHighway()
  env.nowMs += 59 * MINUTE_MS
  await wipedHighway.reconcileJobs()
  await wipedHighway.pruneResults()
  expect(await wipedHighway.getStatus(ids[0])).toEqual({ state: 'done', result: [] })
  env.nowMs += 2 * MINUTE_MS
  await wipedHighway.pruneResults()
  expect(await countRecords()).toEqual([0, 0])
  expect(await wipedHighway.getStatus(ids[0])).toBeUndefined()
})

test('a request is not accepted while the store is down', async () => {
  const { highway, store } = createHarness()
  intercept(store.records.highwayRequests, 'upsert', () => Promise.reject(new Error('connection refused')))
  const expectedError = {
    code: 'unavailable',
    message: expect.stringContaining('The store is not available'),
  }
  await expect(highway.enqueue(itemView, ['1'])).rejects.toMatchObject(expectedError)
  await expect(highway.enqueueAndWait(itemView, ['1'], {}, 0)).rejects.toMatchObject(expectedError)
})
