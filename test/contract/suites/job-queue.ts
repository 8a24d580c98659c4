import { beforeEach, describe, expect, test, vi } from 'vitest'
import { waitUntil } from '../../support/wait-until.ts'
import { createUniqueName, runInBackground } from './helpers.ts'

const DONE = { result: null }
const HOUR_MS = 3_600_000

export function describeJobQueueContract(getJobQueues) {
  describe('a queue', () => {
    let queue
    let processedData
    beforeEach(() => {
      queue = getJobQueues().getQueue(createUniqueName())
      processedData = []
    })

    function startWorker(handler = async (_data) => DONE) {
      const recordAndHandle = (data) => {
        processedData.push(data)
        return handler(data)
      }
      return runInBackground((signal) => queue.process(1, recordAndHandle, signal))
    }
    const waitForStatus = (id, status) =>
      waitUntil(async () => expect(await queue.getStatus(id)).toEqual(status))
    const addDeduplicatedJob = (data, rerun, options = {}) =>
      queue.add([{ data, deduplication: { id: 'same', rerun }, ...options }])

    /** Waits for a lowest-priority job, and returns the data of the jobs processed before it. */
    async function drainQueue() {
      const [lastJobId] = await queue.add([{ data: 'last', priority: 1000, retainResult: true }])
      await waitForStatus(lastJobId, { state: 'done', ...DONE })
      return processedData.filter((data) => data !== 'last')
    }

    test('runs jobs by priority and then by age, with a default priority of 1', async () => {
      await queue.add([
        { data: 'c', priority: 5 },
        { data: 'a', priority: 1 },
        { data: 'b' },
        { data: 'd', priority: 5 },
      ])
      startWorker()
      expect(await drainQueue()).toEqual(['a', 'b', 'c', 'd'])
    })

    test('reports the status of a deduplicated job at each stage', async () => {
      const completion = Promise.withResolvers()
      const [id] = await addDeduplicatedJob('a', true, { retainResult: true })
      expect(await queue.getStatus(id)).toEqual({ state: 'waiting' })
      startWorker(() => completion.promise)
      await waitForStatus(id, { state: 'active' })
      completion.resolve({ result: { n: 1 } })
      await waitForStatus(id, { state: 'done', result: { n: 1 } })
      for (const unknownId of ['same', 'meta', 'absent'])
        expect(await queue.getStatus(unknownId)).toBeUndefined()
    })

    test('notifies a listener only of finished jobs with retainResult', async () => {
      const finishedIds = []
      queue.onJobFinished((id) => finishedIds.push(id))
      startWorker(async (data) => (data === 'failing' ? Promise.reject(new Error('job failed')) : DONE))
      // Jobs that finish before the listener has subscribed are not reported.
      await waitUntil(async () => {
        await drainQueue()
        expect(finishedIds).not.toEqual([])
      })
      const [unretainedId, ...retainedIds] = await queue.add([
        { data: 'succeeding' },
        { data: 'succeeding', retainResult: true },
        { data: 'failing', retainResult: true },
      ])
      await waitUntil(() => expect(finishedIds).toEqual(expect.arrayContaining(retainedIds)))
      expect(finishedIds).not.toContain(unretainedId)
    })

    test('a listener that throws affects neither the job nor other listeners', async () => {
      const failingListener = vi.fn(() => {
        throw new TypeError('listener failed')
      })
      const listener = vi.fn()
      queue.onJobFinished(failingListener)
      queue.onJobFinished(listener)
      startWorker()
      await waitUntil(async () => {
        await drainQueue()
        expect(failingListener).toHaveBeenCalled()
        expect(listener).toHaveBeenCalled()
      })
    })

    test('hasDueJobs is true from the due time of a job until a worker starts it', async () => {
      await queue.add([{ data: 'later', backoff: { delayMs: HOUR_MS, attempts: 1 } }])
      expect(await queue.hasDueJobs()).toBe(false)
      await queue.add([{ data: 'delayed', backoff: { delayMs: 2, attempts: 1 } }])
      await waitUntil(async () => expect(await queue.hasDueJobs()).toBe(true))
      startWorker()
      await waitUntil(async () => expect(await queue.hasDueJobs()).toBe(false))

      const otherQueue = getJobQueues().getQueue(createUniqueName())
      await otherQueue.add([{ data: 'now' }])
      expect(await otherQueue.hasDueJobs()).toBe(true)
    })

    test('removes a job without retainResult, whether it succeeds or fails', async () => {
      const ids = await queue.add([{ data: 'succeeding' }, { data: 'failing' }])
      startWorker(async (data) => (data === 'failing' ? Promise.reject(new Error('job failed')) : DONE))
      await drainQueue()
      for (const id of ids) expect(await queue.getStatus(id)).toBeUndefined()
    })

    test('recreates a job under its id, unless it is still queued or retained', async () => {
      const otherQueue = getJobQueues().getQueue(createUniqueName())
      const [id] = await otherQueue.add([{ data: 'lost' }])
      const recreateJob = (data) => queue.add([{ id, data, retainResult: true }])
      expect([await recreateJob('first'), await recreateJob('queued')]).toEqual([[id], [id]])
      startWorker()
      await waitForStatus(id, { state: 'done', ...DONE })
      await recreateJob('retained')
      expect(await drainQueue()).toEqual(['first'])
    })

    test('gives a later job a greater id', async () => {
      const ids = []
      while (ids.length < 5) {
        ids.push(...(await queue.add([{ data: ids.length }])))
        const addedAtMs = Date.now()
        await waitUntil(() => expect(Date.now()).toBeGreaterThan(addedAtMs))
      }
      expect(ids.toSorted()).toEqual(ids)
    })

    test('does not deduplicate jobs without a deduplication id', async () => {
      const ids = await queue.add([{ data: 'a' }, { data: 'a' }])
      startWorker()
      expect(new Set(ids).size).toBe(2)
      expect(await drainQueue()).toEqual(['a', 'a'])
    })

    test('deduplicates a request against a waiting job, and returns the id of that job', async () => {
      expect(await addDeduplicatedJob('first', true)).toEqual(await addDeduplicatedJob('second', true))
      startWorker()
      expect(await drainQueue()).toEqual(['first'])
    })

    test.each([
      { rerun: true, fails: false, expected: ['first', 'third'] },
      { rerun: true, fails: true, expected: ['first', 'third'] },
      { rerun: false, fails: false, expected: ['first'] },
    ])(
      'with rerun $rerun, requests during a run (failing: $fails) give $expected',
      async ({ rerun, fails, expected }) => {
        const completion = Promise.withResolvers()
        await addDeduplicatedJob('first', rerun)
        startWorker(async (data) => {
          await completion.promise
          if (fails && data === 'first') throw new Error('job failed')
          return DONE
        })
        await waitUntil(() => expect(processedData).toEqual(['first']))
        await addDeduplicatedJob('second', rerun)
        await addDeduplicatedJob('third', rerun)
        completion.resolve()
        expect(await drainQueue()).toEqual(expected)
      },
    )

    test('runs a request whose duplicate has failed or finished and is still retained', async () => {
      startWorker(async (data) => (data === 'failing' ? Promise.reject(new Error('job failed')) : DONE))
      await waitForStatus((await addDeduplicatedJob('failing', false, { retainResult: true }))[0], {
        state: 'failed',
        error: 'job failed',
      })
      await waitForStatus((await addDeduplicatedJob('succeeding', false, { retainResult: true }))[0], {
        state: 'done',
        ...DONE,
      })
      await addDeduplicatedJob('again', false)
      expect(await drainQueue()).toEqual(['failing', 'succeeding', 'again'])
    })

    test('a job in backoff does not block unrelated jobs', async () => {
      await addDeduplicatedJob('later', false, { backoff: { delayMs: HOUR_MS, attempts: 2 } })
      await queue.add([{ data: 'now' }])
      startWorker()
      expect(await drainQueue()).toEqual(['now'])
    })

    test('fails a job after its last attempt', async () => {
      const [id] = await queue.add([{ data: 'a', retainResult: true, backoff: { delayMs: 2, attempts: 3 } }])
      startWorker(() => Promise.reject(new Error('job failed')))
      await waitForStatus(id, { state: 'failed', error: 'job failed' })
      expect(processedData).toHaveLength(3)
    })

    test('a job that succeeds on a later attempt is done, not failed', async () => {
      const [id] = await queue.add([{ data: 'a', retainResult: true, backoff: { delayMs: 2, attempts: 3 } }])
      startWorker(async () => (processedData.length === 1 ? Promise.reject(new Error('job failed')) : DONE))
      await waitForStatus(id, { state: 'done', ...DONE })
    })

    test('requeues a job with new data without consuming an attempt', async () => {
      const [id] = await queue.add([{ data: 2, retainResult: true }])
      startWorker(async (remainingRuns) =>
        remainingRuns > 0 ? { requeueAfterMs: 1, data: remainingRuns - 1 } : DONE,
      )
      await waitForStatus(id, { state: 'done', ...DONE })
      expect(processedData).toEqual([2, 1, 0])
    })

    test('a requeued job is waiting', async () => {
      const [id] = await queue.add([{ data: 'a' }])
      startWorker(async (data) => (data === 'a' ? { requeueAfterMs: HOUR_MS } : DONE))
      expect(await drainQueue()).toEqual(['a'])
      expect(await queue.getStatus(id)).toEqual({ state: 'waiting' })
    })

    test('a stopping worker finishes its active job and starts no other', async () => {
      const completion = Promise.withResolvers()
      const ids = await queue.add(['a', 'b'].map((data) => ({ data, retainResult: true })))
      const worker = startWorker(() => completion.promise)
      await waitUntil(() => expect(processedData).toEqual(['a']))
      const stopped = worker.stop()
      await queue.getStatus(ids[0])
      completion.resolve(DONE)
      await stopped
      expect(await Promise.all(ids.map((id) => queue.getStatus(id)))).toEqual([
        { state: 'done', ...DONE },
        { state: 'waiting' },
      ])
    })
  })
}
