import { MongoClient } from 'mongodb'
import { expect, onTestFinished, test } from 'vitest'
import { startMongo } from '../../deploy/local/mongo.ts'
import { startReplicaSet } from '../../deploy/local/mongo-topologies.ts'
import { MongoStore } from '../../runtime/adapters/mongo/store.ts'
import { createShopCluster } from '../support/cluster/cluster.ts'
import { startDedicatedServer } from '../support/cluster/dedicated-server.ts'
import { startTraffic } from '../support/cluster/traffic.ts'
import { itemView } from '../support/fixtures/compiled-item-view.ts'
import { waitUntil } from '../support/wait-until.ts'

async function createShopOnMongo(startServer, settings = {}) {
  const mongo = await startDedicatedServer(startServer, { settings })
  const shop = await createShopCluster({ products: 100, variables: { THOR_MONGO_URL: mongo.url } })
  onTestFinished(shop.close)
  return { mongo, shop, runAdminCommand: (command) => shop.db.client.db('admin').command(command) }
}

test('a replica set of three loses its primary under reads and writes, and nothing is lost', async () => {
  const { mongo, shop, runAdminCommand } = await createShopOnMongo(startReplicaSet)
  const [node] = await Promise.all([shop.start(), shop.start()])
  await node.waitUntilReady()
  const getPrimary = async () => {
    const { me } = await runAdminCommand({ hello: 1 })
    return mongo.members.find(({ port }) => me.endsWith(`:${port}`))
  }
  const traffic = startTraffic(shop, node)
  onTestFinished(traffic.stop)
  await traffic.waitForProgress()

  const killedMember = await getPrimary()
  await killedMember.kill()
  await traffic.waitForProgress()
  expect(await getPrimary()).not.toBe(killedMember)

  await killedMember.start()
  await waitUntil(() => runAdminCommand({ replSetStepDown: 30 }))
  await traffic.waitForProgress()
  await traffic.stop()
  await traffic.expectNothingLost()
  expect(shop.getLostChangeAlarms()).toEqual([])
})

test('lists are read from a secondary, and cached documents only from the primary', async () => {
  const { mongo, shop, runAdminCommand } = await createShopOnMongo(startReplicaSet)
  const node = await shop.start()
  await node.waitUntilReady()
  const { primary } = await runAdminCommand({ hello: 1 })
  const members = mongo.members.map(({ port }) => {
    const client = new MongoClient(`mongodb://127.0.0.1:${port}/?directConnection=true`)
    onTestFinished(() => client.close())
    return { role: primary.endsWith(`:${port}`) ? 'primary' : 'secondary', db: client.db(shop.namespace) }
  })
  let attemptStart
  /** The roles of the members that have read an output, other than for a sweep or a rebuild. */
  async function getReaderRoles(output) {
    const filter = {
      ts: { $gte: attemptStart },
      ns: `${shop.namespace}.${output}`,
      'command.find': output,
      'command.hint': { $nin: ['_id_', 'thor_wake', 'thor_valid_from', 'thor_owed'] },
      'command.projection._thor': null,
    }
    const counts = await Promise.all(
      members.map(({ db }) => db.collection('system.profile').countDocuments(filter)),
    )
    return [...new Set(members.filter((_, index) => counts[index] > 0).map(({ role }) => role))]
  }
  const listPaths = [
    'product_index/1',
    'product_index/keys/live?keys=1',
    'product_index/queries/offers?groupNo=3',
  ]
  for (const { db } of members) await db.command({ profile: 2 })
  let key = 0
  // Under load, a slow secondary moves lists to the primary, and a slow cache moves documents to a secondary.
  await waitUntil(async () => {
    attemptStart = new Date()
    for (const path of [...listPaths, `products/${++key}`])
      expect((await node.get(`/v1/${path}`)).status).toBe(200)
    expect(await getReaderRoles('product_index')).toEqual(['secondary'])
    expect(await getReaderRoles('products')).toEqual(['primary'])
    expect(await getReaderRoles('product_stats')).toEqual(['primary'])
  })
})

test('an index that takes long to build does not fail the start, and serves once it is built', async () => {
  const mongo = await startDedicatedServer(startMongo, { settings: { enableTestCommands: 1 } })
  const [client, store] = [new MongoClient(mongo.url), new MongoStore(mongo.url, 'thor', 5000)]
  onTestFinished(async () => void (await Promise.all([client.close(), store.close()])))
  const setIndexBuildFailPoint = (mode) =>
    client.db('admin').command({ configureFailPoint: 'hangAfterStartingIndexBuildUnlocked', mode })
  await store.prepare([itemView])
  await client
    .db('thor')
    .collection('items')
    .insertOne({ _id: 1n, _thor: { live: true }, name: 'a' })

  const index = [{ field: 'name', direction: 'asc' }]
  const output = { ...itemView.outputs[0], indexes: [index], liveCheck: true }
  const queryIndex = () =>
    store.getCollection(itemView, output).queryIndex({ index, prefixValues: [], fields: ['name'], limit: 1 })
  await setIndexBuildFailPoint('alwaysOn')
  // Once for the process that begins the build, and once for one that finds it in progress.
  for (const _ of [1, 2]) await store.prepare([{ ...itemView, outputs: [output] }])
  await expect(queryIndex()).rejects.toThrow(/hint/)
  await setIndexBuildFailPoint('off')
  await waitUntil(async () => expect(await queryIndex()).toEqual([{ key: '1', fields: { name: 'a' } }]))
})

test('a history whose resume token has left the oplog reports the gap, and continues from the current prices', async () => {
  const { shop, runAdminCommand } = await createShopOnMongo(startMongo, { syncdelay: 1 })
  const node = await shop.start({ roles: ['router', 'host', 'api'] })
  const worker = await shop.start({ roles: ['worker'] })
  const getHistory = async () => (await node.get('/v1/products/1/history')).body
  const waitForSaleHistory = (sales) =>
    waitUntil(async () =>
      expect((await getHistory()).items.map(({ values }) => values.price.sale)).toEqual(sales),
    )
  await waitForSaleHistory([30_000])
  await worker.stop()
  for (const sale of [10_000, 20_000]) {
    await shop.sql.catalog('update product_price set sale_price = $1 where product_no = 1', [sale])
    await waitUntil(async () => expect((await node.get('/v1/products/1')).body.price.sale).toBe(sale))
  }

  const changedAt = new Date()
  const oplog = shop.db.client.db('local').collection('oplog.rs')
  const appendToOplog = (megabytes) =>
    runAdminCommand({ appendOplogNote: 1, data: { filler: 'x'.repeat(megabytes << 20) } })
  // The oplog holds 512 MB. It is truncated in the background, and only up to the last checkpoint.
  for (let noteCount = 0; noteCount < 80; noteCount++) await appendToOplog(8)
  await waitUntil(async () => {
    await appendToOplog(1)
    expect((await oplog.findOne({}, { projection: { wall: 1 } })).wall > changedAt).toBe(true)
  })

  await shop.start({ roles: ['worker'] })
  await waitForSaleHistory([20_000, 30_000])
  const { gaps } = await getHistory()
  expect(gaps.map(({ from, to }) => new Date(from) < changedAt && changedAt < new Date(to))).toEqual([true])
  expect(shop.logs.filter(({ alarm }) => alarm === 'history-gap')).toHaveLength(1)
})
