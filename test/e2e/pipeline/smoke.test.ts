import { afterAll, beforeAll, expect, test } from 'vitest'
import { createShopCluster } from '../../support/cluster/cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

let shop
let node

beforeAll(async () => {
  shop = await createShopCluster()
  node = await shop.start()
  await node.waitUntilReady()
})
afterAll(() => shop?.close())

const getProduct = async (key) => (await node.get(`/v1/products/${key}`)).body

test('the first load stores every live product', async () => {
  expect(await getProduct(1)).toMatchObject({ key: '1', price: { sale: 30_000, final: 27_000 } })
  await shop.waitForConvergence()
})

test('a price change reaches the display API and leaves the other fields unchanged', async () => {
  const before = await getProduct(1)
  await shop.sql.catalog('update product_price set sale_price = 20000 where product_no = 1')
  await waitUntil(async () =>
    expect((await getProduct(1)).price).toMatchObject({ sale: 20_000, final: 18_000 }),
  )
  expect({ ...(await getProduct(1)), price: null }).toEqual({ ...before, price: null })
})

test("a seller's new name fans out to its products", async () => {
  await shop.sql.catalog("update seller set name = '새 이름' where seller_no = 1")
  await waitUntil(async () => expect((await getProduct(1)).seller.name).toBe('새 이름'))
  await shop.waitForConvergence()
})

test('a product that stops selling is removed, and is restored when it sells again', async () => {
  const before = await getProduct(2)
  await shop.sql.catalog("update product set status = 'paused' where product_no = 2")
  await waitUntil(async () => expect((await getProduct(2)).status).toBe(404))
  await shop.sql.catalog("update product set status = 'selling' where product_no = 2")
  await waitUntil(async () => expect(await getProduct(2)).toEqual(before))
})

test('nothing was logged as a warning or an error', () => {
  expect(shop.logs.filter(({ level }) => level > 30)).toEqual([])
})
