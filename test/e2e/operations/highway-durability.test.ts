import { Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { startRedis } from '../../../deploy/local/redis.ts'
import { startDedicatedServer } from '../../support/cluster/dedicated-server.ts'
import { requestHighwayRebuild } from '../../support/cluster/ops-client.ts'
import { createWriteBlocker } from '../../support/faults/intercept.ts'
import { createItemClusterForTest } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

/** Starts a loaded cluster with no host and no worker, so that every Highway job stays in its queue. */
async function startClusterWithoutWorker() {
  const server = await startDedicatedServer(startRedis)
  const redis = new Redis(server.url)
  onTestFinished(() => redis.disconnect())
  const cluster = await createItemClusterForTest({ variables: { THOR_REDIS_URL: server.url } })
  const node = await cluster.start({ roles: ['router', 'api'] })
  const startWorker = (options = {}) => cluster.start({ roles: ['worker'], ...options })
  const worker = await startWorker()
  await node.waitUntilReady()
  await worker.stop()
  const waitForQueuedJobs = (count) =>
    waitUntil(async () => expect(await redis.zcard(`${cluster.namespace}:highway:prioritized`)).toBe(count))
  return { cluster, node, redis, startWorker, waitForQueuedJobs }
}

test('accepted and waiting Highway requests survive FLUSHALL, and so do their results', async () => {
  const { cluster, node, redis, startWorker, waitForQueuedJobs } = await startClusterWithoutWorker()
  await cluster.items.updateMany({ _id: { $in: [1, 2, 3, 4] } }, { $set: { 'seller.name': 'wrong' } })
  const waitingRequest = requestHighwayRebuild(node, [1])
  const cliRun = cluster.runCli(['highway', 'item', '2', '--url', node.url])
  const accepted = [
    await requestHighwayRebuild(node, [3], { wait: false }),
    await node.post('/ops/dead-letters/item/replay', { keys: ['4'] }),
  ]
  expect(accepted.map(({ status }) => status)).toEqual([202, 202])
  const pollJobs = (query = '') =>
    Promise.all(accepted.map(async ({ headers }) => (await node.get(headers.get('location') + query)).body))
  await waitForQueuedJobs(4)

  await redis.flushall()
  expect(await pollJobs()).toMatchObject([{ state: 'waiting' }, { state: 'waiting' }])
  await startWorker()
  const finishedJobs = await pollJobs('?wait=true')
  expect([(await waitingRequest).body, ...finishedJobs]).toMatchObject(
    ['1', '3', '4'].map((key) => ({ state: 'done', result: [{ key, status: 'rebuilt' }] })),
  )
  expect(await cliRun).toMatchObject({ code: 0 })
  expect(await cluster.items.countDocuments({ 'seller.name': 'wrong' })).toBe(0)

  await waitUntil(async () =>
    expect(await cluster.db.collection('_thor.highway_requests').countDocuments()).toBe(0),
  )
  await redis.flushall()
  expect(await pollJobs()).toEqual(finishedJobs)
})

test('a job that is running during FLUSHALL still gets a result', async () => {
  const { node, redis, startWorker } = await startClusterWithoutWorker()
  const writes = createWriteBlocker()
  onTestFinished(writes.release)
  await startWorker({ wrap: writes.wrap })
  writes.block()
  const { headers } = await requestHighwayRebuild(node, [1], { wait: false })
  await writes.waitUntilBlocked()

  await redis.flushall()
  await waitUntil(async () => expect((await node.get(headers.get('location'))).body.state).toBe('active'))
  writes.release()
  expect((await node.get(`${headers.get('location')}?wait=true`)).body).toMatchObject({
    state: 'done',
    result: [{ key: '1', status: 'rebuilt' }],
  })
})

test("a pinned key's change takes the Highway although FLUSHALL removed its job", async () => {
  const { cluster, node, redis, startWorker, waitForQueuedJobs } = await startClusterWithoutWorker()
  await node.call('PUT', '/ops/pins/item/1')
  // A pin takes effect at the router's next poll.
  await waitUntil(async () => {
    await cluster.sql('update price set amount = amount + 1 where item_id = 1')
    expect(await redis.zcard(`${cluster.namespace}:highway:prioritized`)).toBe(1)
  })
  await waitForQueuedJobs(1)
  await cluster.waitUntilRouted()

  await redis.flushall()
  await startWorker()
  await cluster.waitForConvergence()
})
