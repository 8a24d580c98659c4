import { Redis } from 'ioredis'
import { MongoClient } from 'mongodb'
import { expect, onTestFinished, test } from 'vitest'
import { postgres, view } from '../../actors/index.ts'
import { startReplicaSet } from '../../deploy/local/mongo-topologies.ts'
import { createCluster } from '../support/cluster/cluster.ts'
import { startDedicatedServer } from '../support/cluster/dedicated-server.ts'
import { waitUntil } from '../support/wait-until.ts'

const READ_COUNT = 20
const SECONDARY_TIMEOUT_MS = 500

const outputOptions = {
  fields: ['price'],
  liveCheck: true,
  indexes: { byPrice: { price: 'asc' } },
  queries: { all: { index: 'byPrice' } },
}
const item = view('item', { version: 1 })
  .root('core', postgres('main'), {
    load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select(['id as key', 'price']),
    dirty: (on) => [on('item').key('id')],
  })
  .derive('price', ['core'], ({ core }) => core.price)
  .output('uncached', { ...outputOptions, cache: false })
  .output('cached', outputOptions)

async function startOnReplicaSet() {
  const mongo = await startDedicatedServer(startReplicaSet)
  const cluster = await createCluster({ views: [item], variables: { THOR_MONGO_URL: mongo.url } })
  onTestFinished(cluster.close)
  await cluster.sql.main(`create table item (id bigint primary key, price int);
    insert into item select id, 100 from generate_series(1, 5) id`)
  const node = await cluster.start()
  await node.waitUntilReady()
  const { primary } = await cluster.db.admin().command({ hello: 1 })
  const secondaries = mongo.members.filter(({ port }) => !primary.endsWith(`:${port}`))
  const [secondary] = secondaries
  const client = new MongoClient(`mongodb://127.0.0.1:${secondary.port}/?directConnection=true`)
  onTestFinished(() => client.close())
  const secondaryDb = client.db(cluster.namespace, { readPreference: 'nearest' })
  for (const name of ['uncached', 'cached'])
    await waitUntil(async () => expect(await secondaryDb.collection(`${name}.live`).countDocuments()).toBe(5))

  /** Whether `key` is live, by key, by `keys/live` and by a declared query. */
  async function readLiveness(output, key) {
    const get = (path) => node.get(`/v1/${output}/${path}`)
    return [
      (await get(key)).status !== 404,
      (await get(`keys/live?keys=${key}`)).body.live.includes(key),
      (await get('queries/all')).body.items.some((document) => document.key === key),
    ]
  }
  return { cluster, node, secondaries, secondary, secondaryDb, readLiveness }
}

test('a withdrawn key does not return through a secondary that lags, and a paused one slows few reads', async () => {
  const { cluster, node, secondary, secondaryDb, readLiveness } = await startOnReplicaSet()
  // The lock stops replication, and the member still serves reads.
  await secondaryDb.admin().command({ fsync: 1, lock: true })
  await cluster.sql.main('delete from item where id = 1')
  for (const output of ['uncached', 'cached']) {
    await waitUntil(async () => expect((await node.get(`/v1/${output}/1`)).status).toBe(404))
    for (let count = 0; count < READ_COUNT; count++)
      expect(await readLiveness(output, '1'), output).toEqual([false, false, false])
  }
  await secondaryDb.admin().command({ fsyncUnlock: 1 })

  // A new process has not seen the first secondary fail.
  const reader = await cluster.start({ roles: ['api'] })
  process.kill(secondary.pid, 'SIGSTOP')
  onTestFinished(() => void process.kill(secondary.pid, 'SIGCONT'))
  const startMs = performance.now()
  for (let count = 0; count < READ_COUNT; count++)
    expect((await reader.get('/v1/uncached/2')).status).toBe(200)
  expect(performance.now() - startMs).toBeLessThan((READ_COUNT * SECONDARY_TIMEOUT_MS) / 3)
  expect(cluster.getLostChangeAlarms()).toEqual([])
})

test('a process that has read nothing yet does not serve a withdrawn key from secondaries that lag', async () => {
  const { cluster, node, secondaryDb } = await startOnReplicaSet()
  await secondaryDb.admin().command({ fsync: 1, lock: true })
  await cluster.sql.main('delete from item where id = 1')
  await waitUntil(async () => expect((await node.get('/v1/cached/1')).status).toBe(404))
  for (let count = 0; count < 6; count++) {
    const reader = await cluster.start({ roles: ['api'] })
    expect((await reader.get('/v1/uncached/1')).status).toBe(404)
    await reader.stop()
  }
  await secondaryDb.admin().command({ fsyncUnlock: 1 })
})

test('a primary that is cut off from its majority serves reads, and does not fill the cache', async () => {
  const { cluster, node, secondaries } = await startOnReplicaSet()
  const redis = new Redis(cluster.variables.THOR_REDIS_URL)
  onTestFinished(() => redis.disconnect())
  async function isCached(key) {
    const names = await redis.keys(`${cluster.namespace}:cache:*cached/${key}`)
    return (await Promise.all(names.map((name) => redis.get(name)))).some((entry) =>
      entry?.includes('"price"'),
    )
  }
  const signalSecondaries = (signal) => {
    for (const { pid } of secondaries) process.kill(pid, signal)
  }
  signalSecondaries('SIGSTOP')
  onTestFinished(() => signalSecondaries('SIGCONT'))
  expect((await node.get('/v1/cached/1')).status).toBe(200)
  // The second read follows the first one's fill, if there is any.
  expect((await node.get('/v1/cached/2')).status).toBe(200)
  expect(await isCached(1)).toBe(false)

  signalSecondaries('SIGCONT')
  await waitUntil(async () => {
    await node.get('/v1/cached/3')
    expect(await isCached(3)).toBe(true)
  })
})
