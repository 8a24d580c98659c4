import { once } from 'node:events'
import { createServer } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { postgres, service } from '../../../actors/index.ts'
import { startProxy } from '../../support/faults/proxy.ts'
import { createItemCluster } from '../../support/fixtures/item-cluster.ts'
import { defineItemView } from '../../support/fixtures/item-view.ts'
import { waitUntil } from '../../support/wait-until.ts'

/** The state of the mock HTTP service. */
const warehouse = {
  mode: 'up',
  units: 1,
  rejectedKeys: new Set(),
  inFlightCount: 0,
  maxInFlightCount: 0,
  abortedCount: 0,
  latencyMs: 0,
}
const server = createServer(async (request, response) => {
  const keys = request.url.slice(1).split(',')
  if (warehouse.mode === 'hung') return void response.on('close', () => warehouse.abortedCount++)
  warehouse.maxInFlightCount = Math.max(warehouse.maxInFlightCount, ++warehouse.inFlightCount)
  if (warehouse.latencyMs > 0) await sleep(warehouse.latencyMs)
  warehouse.inFlightCount--
  if (warehouse.mode === 'down' || keys.some((key) => warehouse.rejectedKeys.has(key)))
    return void response.writeHead(500).end()
  response.end(JSON.stringify(keys.map((key) => ({ key, units: warehouse.units }))))
})

const item = defineItemView()
  .one('stock', service('warehouse', { timeoutMs: 1000, concurrency: 2 }), {
    async load(keys, { signal }) {
      const response = await fetch(`http://127.0.0.1:${server.address().port}/${keys}`, { signal })
      if (!response.ok) throw new Error(`GET /${keys} returned ${response.status}; expected 200.`)
      return response.json()
    },
  })
  .one('likes', postgres('social'), {
    load: (db, keys) => db.selectFrom('likes').where('id', 'in', keys).select(['id as key', 'count']),
    dirty: (on) => [on('likes', ['count']).key('id')],
  })
  .output('items', { fields: ['price', 'stock', 'likes'] })

let cluster
let node
let proxy

beforeAll(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  cluster = await createItemCluster({
    itemCount: 40,
    views: [item],
    variables: { THOR_RETRY_DELAY_MS: '100' },
  })
  await cluster.sqlBySource.social(`create table likes (id bigint primary key, count int);
    alter table likes replica identity full; insert into likes select generate_series(1, 40), 1`)
  proxy = await startProxy(cluster.urls.social)
  node = await cluster.start({ variables: { THOR_SOURCE_SOCIAL_URL: proxy.url } })
  await node.waitUntilReady()
})
afterAll(async () => {
  await cluster?.close()
  await proxy?.close()
  server.closeAllConnections()
  server.close()
})

const waitForItem = (key, fields, timeoutMs?) =>
  waitUntil(async () => expect(await cluster.findDocument(key)).toMatchObject(fields), timeoutMs)
const waitUntilNothingOwed = () =>
  waitUntil(async () =>
    expect(await cluster.items.countDocuments({ '_thor.owed': { $exists: true } })).toBe(0),
  )
/** Also changes `ends_at`: a change to a liveness input forces a full rebuild, which reads every source. */
const setPriceWithFullRebuild = (price, where) =>
  cluster.sql(`update item set ends_at = now() + interval '1 year' where ${where};
    update price set amount = ${price} where item_id in (select id from item where ${where})`)

test('a service never has more calls in flight than its concurrency limit', async () => {
  warehouse.latencyMs = 200
  const system = node.thor.services.actorSystems.get('item')
  const responses = ['highway', 'live', 'fanout', 'backfill'].map((lane, index) =>
    system.requestRebuild({ keys: [`${index + 1}`], sections: null, lane, cause: 'test', atMs: Date.now() }),
  )
  await Promise.all(responses)
  warehouse.latencyMs = 0
  expect(warehouse.maxInFlightCount).toBe(2)
})

test.each([
  ['down', 2],
  ['hung', 3],
])(
  'while a service is %s its fields are retained and prices update, and it catches up afterwards',
  async (mode, units) => {
    await waitUntilNothingOwed()
    Object.assign(warehouse, { mode, units })
    await setPriceWithFullRebuild(units, 'id <= 30')
    const waiting = { _thor: { owed: { state: 'waiting', source: 'warehouse' } } }
    await waitForItem(30, { price: { amount: units }, stock: { units: units - 1 }, ...waiting })
    await cluster.sql('update price set amount = 50 where item_id = 30')
    await waitForItem(30, { price: { amount: 50 }, ...waiting })
    if (mode === 'hung') expect(warehouse.abortedCount).toBeGreaterThan(0)

    warehouse.mode = 'up'
    await waitUntilNothingOwed()
    expect(await cluster.items.countDocuments({ 'stock.units': units })).toBe(30)
  },
)

test('a key that a service rejects fails in isolation, even if it is the last key that succeeded', async () => {
  await setPriceWithFullRebuild(4, 'id = 5')
  await waitForItem(5, { price: { amount: 4 } })
  warehouse.rejectedKeys.add('5')
  await setPriceWithFullRebuild(5, 'id = 5')
  await waitForItem(5, { _thor: { owed: { failure: { cause: 'load:stock' } } } }, 20_000)
  await setPriceWithFullRebuild(6, 'id <= 20')
  await waitUntil(async () => expect(await cluster.items.countDocuments({ 'price.amount': 6 })).toBe(19))
  expect(await cluster.items.countDocuments({ '_thor.owed': { $exists: true } })).toBe(1)
})

test('a deleted item is removed although a service rejects its key', async () => {
  await cluster.sql('delete from item where id = 5')
  await waitUntil(async () => expect((await node.get('/v1/items/5')).status).toBe(404), 20_000)
  await waitUntilNothingOwed()
})

test.each([
  ['cut', 2],
  ['hang', 3],
])('a wake-up completes without a secondary database (%s), which then catches up', async (fault, count) => {
  proxy[fault]()
  await cluster.sqlBySource.social(`update likes set count = ${count}`)
  await cluster.items.updateOne({ _id: 1n }, { $set: { '_thor.wakeAt': new Date(), 'price.amount': 0 } })
  // Must finish well before the 35 s query timeout.
  await waitForItem(1, { price: { amount: 6 }, likes: { count: count - 1 } }, 25_000)
  await setPriceWithFullRebuild(count, 'id = 2')
  await waitForItem(2, { price: { amount: count }, _thor: { owed: { source: 'social' } } })

  proxy.restore()
  await waitUntil(async () => expect(await cluster.items.countDocuments({ 'likes.count': count })).toBe(39))
  await waitUntilNothingOwed()
})
