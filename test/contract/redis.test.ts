import { Redis } from 'ioredis'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { BullJobQueues } from '../../runtime/adapters/redis/job-queues.ts'
import { servers } from '../support/cluster/servers.ts'
import { startProxy } from '../support/faults/proxy.ts'
import { silentEnvironment } from '../support/silent-environment.ts'
import { waitUntil } from '../support/wait-until.ts'
import { createUniqueName, runInBackground } from './suites/helpers.ts'
import { describeJobQueueContract } from './suites/job-queue.ts'

const namespace = createUniqueName()
let jobs
let redis

beforeAll(async () => {
  redis = new Redis(servers.redis)
  jobs = new BullJobQueues(silentEnvironment, servers.redis, namespace)
  await jobs.connect()
})
afterAll(async () => {
  await jobs.close()
  redis.disconnect()
})

describeJobQueueContract(() => jobs)

describe('BullMQ', () => {
  async function createProxiedQueues() {
    const proxy = await startProxy(servers.redis)
    const proxiedQueues = new BullJobQueues(silentEnvironment, proxy.url, namespace)
    onTestFinished(async () => {
      await proxiedQueues.close()
      await proxy.close()
    })
    return { proxy, proxiedQueues, addJob: () => proxiedQueues.getQueue('outage').add([{ data: 1 }]) }
  }

  test('add rejects if Redis was never reachable, and succeeds once it is', async () => {
    const { proxy, proxiedQueues, addJob } = await createProxiedQueues()
    proxy.cut()
    await expect(proxiedQueues.connect()).rejects.toThrow()
    await expect(addJob()).rejects.toThrow('Redis is not connected')
    proxy.restore()
    await waitUntil(addJob)
  })

  test.each(['cut', 'hang'])(
    'add rejects after a connection %s, and succeeds after recovery',
    async (outage) => {
      const { proxy, proxiedQueues, addJob } = await createProxiedQueues()
      await proxiedQueues.connect()
      proxy[outage]()
      await expect(addJob()).rejects.toThrow()
      proxy.restore()
      await waitUntil(addJob)
    },
  )

  test('a job is retried after its second stall', async () => {
    const name = createUniqueName()
    const queue = jobs.getQueue(name)
    const [id] = await queue.add([{ data: 1, retainResult: true }])
    const jobKey = `${namespace}:${name}:${id}`
    // Set the stall counter of BullMQ as if the job had stalled once.
    await redis.hset(jobKey, 'stc', 1)
    const stalledRun = Promise.withResolvers()
    let runCount = 0
    const handler = async () => {
      if (++runCount > 1) return { result: 'again' }
      await redis.del(`${jobKey}:lock`)
      return stalledRun.promise
    }
    runInBackground((signal) => queue.process(2, handler, signal))
    await waitUntil(async () => expect(['done', 'failed']).toContain((await queue.getStatus(id)).state))
    stalledRun.resolve({ result: 'late' })
    expect(await queue.getStatus(id)).toEqual({ state: 'done', result: 'again' })
  })

  test('a retained job is removed after an hour', async () => {
    const name = createUniqueName()
    const queue = jobs.getQueue(name)
    runInBackground((signal) => queue.process(1, async () => ({ result: null }), signal))
    const runJob = async () => {
      const [id] = await queue.add([{ data: 1, retainResult: true }])
      await waitUntil(async () => expect((await queue.getStatus(id)).state).toBe('done'))
      return id
    }
    const expiredJobId = await runJob()
    await redis.zadd(`${namespace}:${name}:completed`, Date.now() - 3_700_000, expiredJobId)
    await runJob()
    expect(await queue.getStatus(expiredJobId)).toBeUndefined()
  })
})
