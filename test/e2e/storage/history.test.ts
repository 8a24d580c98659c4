import { afterEach, expect, test } from 'vitest'
import { compileViews } from '../../../actors/view/config.ts'
import { createShopCluster } from '../../support/cluster/cluster.ts'
import { createItemCluster } from '../../support/fixtures/item-cluster.ts'
import { defineItemView } from '../../support/fixtures/item-view.ts'
import { waitUntil } from '../../support/wait-until.ts'

const defineView = (history?) => defineItemView().output('items', { fields: ['price', 'seller'], history })
const HISTORY_OPTIONS = { fields: ['price'], lowest: 'price.amount' }

let cluster
afterEach(() => cluster?.close())

const waitForPriceHistory = (node, key, prices) =>
  waitUntil(async () => {
    const { body } = await node.get(`/v1/items/${key}/history`)
    expect(body.items.map(({ values }) => values.price?.amount ?? null).reverse()).toEqual(prices)
  })

async function setPrice(key, price) {
  await cluster.sql('update price set amount = $2 where item_id = $1', [key, price])
  await waitUntil(async () => expect((await cluster.findDocument(key)).price.amount).toBe(price))
}

test("a live product's price history is paginated, and its lowest price is served", async () => {
  cluster = await createShopCluster({ products: 20 })
  const node = await cluster.start()
  await node.waitUntilReady()
  for (const sale of [20_000, 40_000]) {
    await cluster.sql.catalog('update product_price set sale_price = $1 where product_no = 1', [sale])
    await waitUntil(async () => expect((await node.get('/v1/products/1')).body.price.sale).toBe(sale))
  }
  const getPage = async (query) => (await node.get(`/v1/products/1/history?${query}`)).body
  const getFinalPrices = ({ items }) => items.map(({ values }) => values.price.final)
  await waitUntil(async () => expect(getFinalPrices(await getPage('limit=2'))).toEqual([36_000, 18_000]))
  const lastPage = await getPage(`limit=2&after=${(await getPage('limit=2')).next}`)
  expect([getFinalPrices(lastPage), lastPage.next, lastPage.gaps]).toEqual([[27_000], null, []])
  expect((await node.get('/v1/products/1/lowest')).body).toMatchObject({
    of: 'price.final',
    lowest: { value: 18_000 },
    complete: false,
  })
  for (const invalidPath of [
    'history?after=x',
    `history?after=${2n ** 64n}`,
    'history?limit=0',
    'lowest?days=367',
  ])
    expect((await node.get(`/v1/products/1/${invalidPath}`)).status).toBe(400)

  await cluster.sql.catalog("update product set status = 'paused' where product_no = 1")
  await waitUntil(async () => expect((await node.get('/v1/products/1/history')).status).toBe(404))
  expect(await cluster.db.collection('_thor.sweeps').countDocuments({ cause: 'history' })).toBe(0)
  expect(cluster.logs.filter(({ level }) => level > 30)).toEqual([])
})

test('no entry is lost or duplicated by a stop, a replay, a rebuild or an expired tombstone', async () => {
  cluster = await createItemCluster({ views: [defineView(HISTORY_OPTIONS)] })
  const node = await cluster.start({ roles: ['router', 'host', 'api'] })
  const checkpoints = cluster.db.collection('_thor.histories')
  const { position } = await checkpoints.findOne()
  const firstWorker = await cluster.start({ roles: ['worker'] })
  await node.waitUntilReady()
  await setPrice(1, 90)
  await waitForPriceHistory(node, 1, [100, 90])

  await firstWorker.stop()
  await setPrice(1, 80)
  await cluster.sql("update item set ends_at = now() + interval '1 day' where id = 1")
  await waitUntil(async () => expect((await cluster.findDocument(1))._thor.wakeAt).toBeDefined())
  await cluster.sql('update item set ends_at = now() where id = 1')
  await waitUntil(async () => expect((await cluster.findDocument(1))._thor.live).toBe(false))
  await cluster.items.deleteOne({ _id: 1n })
  await cluster.sql('update item set ends_at = null where id = 1')
  await waitUntil(async () => expect((await cluster.findDocument(1))?._thor.live).toBe(true))
  await setPrice(1, 70)

  // Simulates the failure of every checkpoint write since the start.
  await checkpoints.updateOne({}, { $set: { position } })
  await Promise.all([cluster.start({ roles: ['worker'] }), cluster.start({ roles: ['worker'] })])
  await waitForPriceHistory(node, 1, [100, 90, 80, null, 80, 70])
  expect(await cluster.db.collection('items.history').countDocuments()).toBe(25)
})

test('a history that is added later starts from the current values, and a gap is reported', async () => {
  cluster = await createItemCluster({ views: [defineView()] })
  const oldNode = await cluster.start()
  await oldNode.waitUntilReady()
  await setPrice(1, 90)
  await oldNode.stop()

  const node = await cluster.start({ views: compileViews({ views: [defineView(HISTORY_OPTIONS)] }) })
  await waitForPriceHistory(node, 1, [90])
  await cluster.items.drop()
  await waitUntil(async () => expect((await node.get('/v1/items/2/history')).body.gaps).toHaveLength(1))
  await setPrice(2, 50)
  await waitForPriceHistory(node, 2, [100, 50])
  expect(cluster.logs.filter(({ alarm }) => alarm === 'history-gap')).toHaveLength(1)
  const { streams } = (await node.get('/ops/streams')).body
  expect(streams.find(({ id }) => id === 'history:items').lastLoss.cause).toMatch(/no longer has/)
})

test('a history whose entries were deleted raises the alarm, and restarts from the current values', async () => {
  cluster = await createItemCluster({ views: [defineView(HISTORY_OPTIONS)] })
  const node = await cluster.start()
  await node.waitUntilReady()
  await setPrice(1, 90)
  await waitForPriceHistory(node, 1, [100, 90])
  const getHistory = async () => (await node.get('/v1/items/1/history')).body
  await waitUntil(async () => {
    const { items, recordedUntil } = await getHistory()
    expect(recordedUntil >= items[0].at).toBe(true)
  })
  const lostAt = new Date().toISOString()
  await cluster.db.collection('items.history').deleteMany({})
  await waitForPriceHistory(node, 1, [90])
  expect((await getHistory()).recordedSince > lostAt).toBe(true)
  expect(cluster.logs.filter(({ alarm }) => alarm === 'history-gap')).toHaveLength(1)
})

test.each([
  [{ fields: [] }, /no fields/],
  [{ fields: ['core'] }, /"core", which is not a field of the output/],
  [{ fields: ['price'], lowest: 'seller.name' }, /not a path in "history.fields"/],
  [{ fields: ['price'], store: 'Old-prices' }, /lower-case letter/],
])('the history options %j are rejected', (history, expectedError) => {
  cluster = undefined
  expect(() => defineView(history)).toThrow(expectedError)
})
