import { afterAll, beforeAll, expect, test } from 'vitest'
import { createShopCluster } from '../../support/cluster/cluster.ts'
import { servers } from '../../support/cluster/servers.ts'
import { backUpCollection } from '../../support/faults/collection-backup.ts'
import { startProxy } from '../../support/faults/proxy.ts'
import { waitUntil } from '../../support/wait-until.ts'

let shop
let node
let proxy
let variables
const getStore = (name) => shop.db.client.db(`${shop.namespace}_${name}`)
const getDeal = async (key) => (await node.get(`/v1/deals/${key}`)).body
const setPrice = async (sale) => {
  await shop.sql.catalog('update product_price set sale_price = $1 where product_no = 1', [sale])
  await waitUntil(async () => expect((await node.get('/v1/products/1')).body.price.sale).toBe(sale))
}
const waitForSaleHistory = (sales) =>
  waitUntil(async () => {
    const { items } = (await node.get('/v1/products/1/history')).body
    expect(items.map(({ values }) => values.price.sale)).toEqual(sales)
  })

beforeAll(async () => {
  shop = await createShopCluster({ products: 110 })
  proxy = await startProxy(servers.mongo)
  const getStoreUrl = (name) => proxy.url.replace('/?', `/${getStore(name).databaseName}?`)
  variables = { THOR_STORE_DEALS_URL: getStoreUrl('deals'), THOR_STORE_HISTORY_URL: getStoreUrl('history') }
  node = await shop.start({ variables })
  await node.waitUntilReady()
})
afterAll(async () => {
  await shop?.close()
  await proxy?.close()
})

test('deals and history entries are written only to their named stores', async () => {
  expect(await getDeal(1)).toMatchObject({ key: '1', product: 2, endsAt: null })
  await waitForSaleHistory([30_000])
  const listCollectionNames = async (db) => (await db.listCollections().toArray()).map(({ name }) => name)
  expect(await listCollectionNames(getStore('deals'))).toEqual(
    expect.arrayContaining(['deals', 'deals.live']),
  )
  expect(await listCollectionNames(getStore('history'))).toContain('products.history')
  expect((await listCollectionNames(shop.db)).filter((name) => /deals|histor/.test(name))).toEqual([])
})

test('a deal tracks its sales and its product, and is in the MongoDB view only while live', async () => {
  const findLiveDeal = () => getStore('deals').collection('deals.live').findOne({ _id: 1n })
  await shop.sql.catalog('update deal set sold = 97 where deal_no = 1')
  await waitUntil(async () => expect((await getDeal(1)).left).toBe(3))
  expect(Object.keys(await findLiveDeal())).toEqual(['_id', 'product', 'title', 'price', 'left', 'endsAt'])
  await shop.sql.catalog('update product set is_shown = false where product_no = 2')
  await waitUntil(async () => expect((await getDeal(1)).status).toBe(404))
  expect(await findLiveDeal()).toBeNull()
  await shop.sql.catalog('update product set is_shown = true where product_no = 2')
  await waitUntil(async () => expect((await getDeal(1)).left).toBe(3))
})

test('products stay fresh while the named stores are down, and those stores catch up afterwards', async () => {
  proxy.cut()
  await shop.sql.catalog('update deal set sold = 98 where deal_no = 1')
  await setPrice(25_000)
  await setPrice(26_000)
  expect((await node.get('/readyz')).status).toBe(200)
  proxy.restore()
  await waitUntil(async () => expect((await getDeal(1)).left).toBe(2))
  await waitForSaleHistory([26_000, 25_000, 30_000])
})

test('a store restored from a backup is detected, and only its views are rebuilt', async () => {
  const deals = getStore('deals').collection('deals')
  const backup = await backUpCollection(deals)
  await shop.sql.catalog('update deal set sold = 99 where deal_no = 1')
  await waitUntil(async () => expect((await deals.findOne({ _id: 1n })).left).toBe(1))
  await backup.restoreAtomically()

  await waitUntil(async () => expect((await getDeal(1)).left).toBe(1))
  await waitUntil(async () => expect((await deals.findOne({ _id: 1n })).left).toBe(1))
  const recoveries = shop.logs.filter(({ cause }) => cause === 'recovery')
  expect(recoveries.map(({ view }) => view)).toEqual(['deal'])
  await shop.sql.catalog('update deal set sold = 98 where deal_no = 1')
  await waitUntil(async () => expect((await getDeal(1)).left).toBe(2))
})

test('wiped stores return 503 until they are reloaded, and the lost history is reported', async () => {
  const { sweeps, store } = node.thor.services
  await waitUntil(async () => expect((await sweeps.get('load/deal')).state).toBe('done'))
  await store.records.sweeps.update({ id: 'load/deal' }, { paused: true })
  await Promise.all([getStore('deals').dropDatabase(), getStore('history').dropDatabase()])
  await waitUntil(async () =>
    expect(await getDeal(2)).toMatchObject({ status: 503, detail: expect.stringContaining('was emptied') }),
  )
  expect((await node.get('/readyz')).status).toBe(200)
  expect((await node.get('/v1/products/1')).status).toBe(200)

  await waitUntil(() => sweeps.resume('load/deal'))
  await waitUntil(async () => expect((await getDeal(1)).left).toBe(2))
  expect(await getStore('deals').collection('deals.live').findOne({ _id: 1n })).toMatchObject({ left: 2 })
  await waitForSaleHistory([26_000])
  expect(shop.logs.find(({ alarm }) => alarm === 'history-gap').msg).toMatch(/missing from its store/)
})

test('a process that lacks the URL of a store in use fails to start', async () => {
  const startPromise = shop.start({ roles: ['api'], variables: { ...variables, THOR_STORE_DEALS_URL: '' } })
  await expect(startPromise).rejects.toThrow(
    /^THOR_STORE_DEALS_URL is not set, and this cluster has run with it/,
  )
})
