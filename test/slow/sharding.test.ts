import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Collection, MongoClient } from 'mongodb'
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { startShardedMongo } from '../../deploy/local/mongo-topologies.ts'
import { shardByHash } from '../../runtime/adapters/mongo/sharding.ts'
import { createShopCluster } from '../support/cluster/cluster.ts'
import { startTraffic } from '../support/cluster/traffic.ts'
import { waitUntil } from '../support/wait-until.ts'

const PRODUCT_COUNT = 2000

let dir
let mongo
let shop
let thor

beforeAll(async () => {
  dir = await mkdtemp(join(tmpdir(), 'thor-sharded-'))
  mongo = await startShardedMongo({
    dir,
    settings: { enableTestCommands: true, ttlMonitorSleepSecs: 1, orphanCleanupDelaySecs: 0 },
  })
  shop = await createShopCluster({ products: PRODUCT_COUNT, variables: { THOR_MONGO_URL: mongo.url } })
  thor = await shop.start()
  await thor.waitUntilReady()
})
afterAll(async () => {
  await shop?.close()
  await mongo?.kill()
  await rm(dir, { recursive: true })
})

const runAdminCommand = (command) => shop.db.client.db('admin').command(command)
const explainCommand = (command) => shop.db.command({ explain: command, verbosity: 'executionStats' })
const getShardNames = ({ queryPlanner }) => queryPlanner.winningPlan.shards.map(({ shardName }) => shardName)
const explainFind = (name, [filter, { projection, hint, sort, min, max, limit }]) =>
  shop.db.collection(name).find(filter, { projection, hint, sort, min, max, limit }).explain('executionStats')

/** Returns the arguments of the `find` and `bulkWrite` calls on collection `name` while `action` runs. */
async function recordDriverCalls(name, action) {
  const spies = ['find', 'bulkWrite'].map((method) => vi.spyOn(Collection.prototype, method))
  try {
    await action()
    const [finds, writes] = spies.map(({ mock }) =>
      mock.calls.filter((_, index) => mock.contexts[index].collectionName === name),
    )
    return { finds, writes: writes.flatMap(([operations]) => operations) }
  } finally {
    for (const spy of spies) spy.mockRestore()
  }
}

test('every output and the history have a hashed shard key, and are distributed evenly', async () => {
  const history = shop.db.collection('products.history')
  const liveCount = await shop.db.collection('products.live').countDocuments()
  await waitUntil(async () => expect(await history.countDocuments()).toBe(liveCount))
  const shardedCollections = await shop.db.client.db('config').collection('collections').find().toArray()
  const getShardKey = (name) => shardedCollections.find(({ _id }) => _id === `${shop.namespace}.${name}`)?.key
  for (const { name } of shop.views.flatMap(({ outputs }) => outputs))
    expect(getShardKey(name), name).toEqual({ _id: 'hashed' })
  expect(getShardKey('products.history')).toEqual({ key: 'hashed' })

  for (const name of ['products', 'product_stats', 'product_index', 'products.history']) {
    const shards = await shop.db
      .collection(name)
      .aggregate([{ $collStats: { count: {} } }])
      .toArray()
    const [first, second] = shards.map(({ count }) => count)
    expect(first / (first + second), name).toBeCloseTo(0.5, 1)
  }
})

test('the reads and the partial and full rebuilds of a key target one shard', async () => {
  const getProduct = async () => (await thor.get('/v1/products/7')).body
  const { finds, writes } = await recordDriverCalls('products', async () => {
    await shop.sql.catalog("update product set name = 'targeted' where product_no = 7")
    await waitUntil(async () => expect((await getProduct()).name).toBe('targeted'))
    await shop.sql.catalog("update product set sale_starts_at = null, name = 'replaced' where product_no = 7")
    await waitUntil(async () => expect((await getProduct()).name).toBe('replaced'))
  })
  const owningShards = getShardNames(await explainCommand({ find: 'products', filter: { _id: 7n } }))
  expect(owningShards).toHaveLength(1)

  const findsByKey = finds.filter(([filter]) => filter._id?.$in?.includes(7n))
  expect(findsByKey.length).toBeGreaterThan(0)
  for (const call of findsByKey)
    expect(getShardNames(await explainFind('products', call))).toEqual(owningShards)
  expect(new Set(writes.flatMap(Object.keys))).toEqual(new Set(['updateOne', 'replaceOne']))
  for (const { filter, update, replacement } of writes.flatMap(Object.values)) {
    const updates = [{ q: filter, u: update ?? replacement }]
    expect(getShardNames(await explainCommand({ update: 'products', updates }))).toEqual(owningShards)
  }

  const history = await recordDriverCalls('products.history', () => thor.get('/v1/products/7/history'))
  expect(getShardNames(await explainFind('products.history', history.finds[0]))).toHaveLength(1)
})

test.each(['queries/representative?groupNo=3', 'keys/live?keys=1,2,3,4,5,6'])(
  'product_index/%s examines no document through mongos',
  async (path) => {
    const { finds } = await recordDriverCalls('product_index', async () =>
      expect((await thor.get(`/v1/product_index/${path}`)).status).toBe(200),
    )
    const call = finds.find(([, { readPreference }]) => readPreference)
    const { executionStats } = await explainFind('product_index', call)
    expect(executionStats.nReturned).toBeGreaterThan(0)
    expect(executionStats.totalDocsExamined).toBe(0)
    expect(executionStats.totalKeysExamined).toBeLessThan(20)
  },
)

test('chunk migrations during reads and writes lose and duplicate nothing', async () => {
  const traffic = startTraffic(shop, thor)
  onTestFinished(traffic.stop)
  const moves = [
    ['products', { _id: 1n }],
    ['products.history', { key: '1' }],
    ['products', { _id: 1n }],
  ]
  for (const [name, filter] of moves) {
    await traffic.waitForProgress()
    const getOwningShard = async () => getShardNames(await explainCommand({ find: name, filter }))[0]
    const toShard = (await getOwningShard()) === 'shard1' ? 'shard2' : 'shard1'
    const [[field, value]] = Object.entries(filter)
    const hashPipeline = [{ $documents: [{}] }, { $project: { hash: { $toHashedIndexKey: value } } }]
    const { hash } = await shop.db.aggregate(hashPipeline, { useBigInt64: true }).next()
    const min = { [field]: hash < 0n ? -(2n ** 63n) : 0n }
    await runAdminCommand({ moveRange: `${shop.namespace}.${name}`, min, toShard, waitForDelete: true })
    expect(await getOwningShard()).toBe(toShard)
  }
  await traffic.waitForProgress()
  await traffic.stop()
  await traffic.expectNothingLost()
})

test('inserting a key that a shard already has is a conflict', async () => {
  const [view] = shop.views
  const stamp = { revision: 'late', live: true }
  const writes = ['1', '2', '3', '4'].map((key) => ({
    key,
    expectedRevision: null,
    stamp,
    fields: {},
    isReplacement: true,
  }))
  const rejections = await thor.thor.services.store
    .getCollection(view, view.outputs[0])
    .writeDocuments(writes)
  expect([...rejections.values()]).toEqual(writes.map(() => 'conflict'))
})

test('a primary election on a shard rejects the whole write, not individual documents', async () => {
  const [view] = shop.views
  const collection = thor.thor.services.store.getCollection(view, view.outputs[0])
  const stamp = (await collection.readStamps(['5'])).get('5')
  const write = {
    key: '5',
    expectedRevision: stamp.revision,
    stamp: { ...stamp, revision: 'next' },
    fields: {},
  }
  const namespace = `${shop.namespace}.products`
  const data = { failCommands: ['update'], namespace, errorCode: 11602, failInternalCommands: true }
  for (const { url } of mongo.shards) {
    const client = new MongoClient(url)
    const configureFailPoint = (mode) =>
      client.db('admin').command({ configureFailPoint: 'failCommand', mode, data })
    onTestFinished(() => configureFailPoint('off').finally(() => client.close()))
    await configureFailPoint('alwaysOn')
  }
  await expect(collection.writeDocuments([write])).rejects.toMatchObject({ writeErrors: [{ index: 0 }] })
})

test('tombstones expire on every shard, and add nothing to the history', async () => {
  const products = shop.db.collection('products')
  const ids = Array.from({ length: 20 }, (_, index) => BigInt(50 + index))
  const countRemovals = () => shop.db.collection('products.history').countDocuments({ live: false })
  await shop.sql.catalog("update product set status = 'ended' where product_no = any($1)", [ids])
  await waitUntil(async () => expect(await countRemovals()).toBe(ids.length))
  expect(
    getShardNames(await explainCommand({ find: 'products', filter: { _id: { $in: ids } } })),
  ).toHaveLength(2)

  await products.updateMany({ _id: { $in: ids } }, { $set: { '_thor.expiresAt': new Date(0) } })
  await waitUntil(async () => expect(await products.countDocuments({ _id: { $in: ids } })).toBe(0))
  await shop.sql.catalog("update product set status = 'ended' where product_no = 49")
  await waitUntil(async () => expect(await countRemovals()).toBe(ids.length + 1))
})

test('a non-empty collection is sharded, and one with another shard key is rejected', async () => {
  await shop.db.collection('filled').insertOne({ _id: 1n })
  await Promise.all([shardByHash(shop.db, 'filled', '_id'), shardByHash(shop.db, 'filled', '_id')])
  await expect(shardByHash(shop.db, 'filled', 'key')).rejects.toThrow(/filled is sharded by _id/)
})
