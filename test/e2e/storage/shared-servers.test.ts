import { expect, test } from 'vitest'
import { startRedis } from '../../../deploy/local/redis.ts'
import { startDedicatedServer } from '../../support/cluster/dedicated-server.ts'
import { servers } from '../../support/cluster/servers.ts'
import { createItemClusterForTest, waitForDisplayedItem } from '../../support/fixtures/item-cluster.ts'
import { defineItemView } from '../../support/fixtures/item-view.ts'
import { waitUntil } from '../../support/wait-until.ts'

const getMongoUrl = (database) => Object.assign(new URL(servers.mongo), { pathname: `/${database}` }).href

test('a second cluster with the same namespace is refused on each server that it would share', async () => {
  const otherRedis = await startDedicatedServer(startRedis)
  const cluster = await createItemClusterForTest()
  const thor = await cluster.start()
  await thor.waitUntilReady()
  const otherStore = { THOR_MONGO_URL: getMongoUrl(`${cluster.namespace}_other`) }
  const startSecond = (roles, variables) =>
    cluster.start({ roles, variables: { ...otherStore, ...variables } })
  const conflict = `Another cluster uses the namespace "${cluster.namespace}" at`

  await expect(startSecond(['host'], { THOR_REDIS_URL: otherRedis.url })).rejects.toThrow(
    `${conflict} THOR_KAFKA_BROKERS`,
  )
  await expect(startSecond(['api'], {})).rejects.toThrow(`${conflict} THOR_REDIS_URL`)
  await expect(
    startSecond(['api'], { THOR_REDIS_URL: otherRedis.url, THOR_CACHE_URL: servers.redis }),
  ).rejects.toThrow(`${conflict} THOR_CACHE_URL`)
  await expect(startSecond(['worker'], { THOR_REDIS_URL: otherRedis.url })).rejects.toThrow(
    /replication slot of source "main" .* not by a router of this cluster/,
  )

  await cluster.sql('update price set amount = 5 where item_id = 1')
  await waitForDisplayedItem(thor, 1, { price: { amount: 5 } })
  await thor.stop()
  await expect(startSecond(['host'], { THOR_REDIS_URL: otherRedis.url })).rejects.toThrow(conflict)
  expect(await cluster.db.client.db(`${cluster.namespace}_other`).collections()).toEqual([])
})

test('a second namespace is refused on the main store and on a named store', async () => {
  const views = [defineItemView().output('items', { fields: ['price'], store: 'side' })]
  const cluster = await createItemClusterForTest({ views })
  const { namespace } = cluster
  const sideStore = { THOR_STORE_SIDE_URL: getMongoUrl(`${namespace}_side`) }
  await cluster.start({ roles: ['worker'], variables: sideStore })
  const startSecond = (variables) =>
    cluster.start({ roles: ['worker'], variables: { THOR_NAMESPACE: `${namespace}_2`, ...variables } })

  await expect(startSecond({ ...sideStore, THOR_MONGO_URL: getMongoUrl(namespace) })).rejects.toThrow(
    `the database at THOR_MONGO_URL belongs to the namespace "${namespace}"`,
  )
  await expect(startSecond(sideStore)).rejects.toThrow(
    `the database at THOR_STORE_SIDE_URL belongs to the namespace "${namespace}"`,
  )
})

test('a main store that was emptied, or moved by a copy, is still the same cluster', async () => {
  const cluster = await createItemClusterForTest()
  const firstNode = await cluster.start()
  await firstNode.waitUntilReady()
  await firstNode.stop()
  await cluster.db.dropDatabase()

  const secondNode = await cluster.start()
  await waitUntil(async () => expect(await cluster.items.countDocuments({ '_thor.live': true })).toBe(20))
  await secondNode.stop()
  const copyName = `${cluster.namespace}_copy`
  for (const { name } of await cluster.db
    .listCollections({ type: 'collection', name: /^(?!system)/ })
    .toArray())
    await cluster.db
      .collection(name)
      .aggregate([{ $out: { db: copyName, coll: name } }])
      .toArray()

  const movedNode = await cluster.start({ variables: { THOR_MONGO_URL: getMongoUrl(copyName) } })
  await cluster.sql('update price set amount = 5 where item_id = 1')
  await waitForDisplayedItem(movedNode, 1, { price: { amount: 5 } })
  // Both stores have the cluster's id, and only one of them may run.
  await expect(cluster.start({ roles: ['api'] })).rejects.toThrow(`/${copyName}. Correct THOR_MONGO_URL`)
})
