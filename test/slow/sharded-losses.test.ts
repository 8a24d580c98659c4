import { expect, onTestFinished, test } from 'vitest'
import { startShardedMongo } from '../../deploy/local/mongo-topologies.ts'
import { createShopCluster } from '../support/cluster/cluster.ts'
import { startDedicatedServer } from '../support/cluster/dedicated-server.ts'
import { waitUntil } from '../support/wait-until.ts'

test('a dropped collection of a sharded store is sharded again and reloaded, with no 404', async () => {
  const mongo = await startDedicatedServer(startShardedMongo)
  const shop = await createShopCluster({ products: 50, variables: { THOR_MONGO_URL: mongo.url } })
  onTestFinished(shop.close)
  const node = await shop.start()
  await node.waitUntilReady()

  await shop.db.collection('product_index').drop()
  const statuses = new Set()
  await waitUntil(async () => {
    for (const path of ['1', 'queries/offers?groupNo=3'])
      statuses.add((await node.get(`/v1/product_index/${path}`)).status)
    expect((await node.get('/v1/product_index/keys/live?keys=1')).body).toEqual({ live: ['1'] })
  })
  expect([...statuses].filter((status) => status !== 200)).toEqual([503])
  expect(shop.getLostChangeAlarms().map(({ stream }) => stream)).toEqual(['collection:product_index'])
  const shardedCollections = shop.db.client.db('config').collection('collections')
  expect((await shardedCollections.findOne({ _id: `${shop.namespace}.product_index` })).key).toEqual({
    _id: 'hashed',
  })
  await shop.waitForConvergence()
  expect(await node.thor.services.store.confirmPrimary(shop.views[0].outputs[0])).toBe(true)
})
