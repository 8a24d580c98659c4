import { expect } from 'vitest'
import { waitUntil } from '../wait-until.ts'

const KEYS = Array.from({ length: 99 }, (_, index) => index + 2)

/**
 * Continuously raises and reads the prices of the shop's products 2 to 100, which are always live.
 * Each price of product 1 is stored before the next is set, so its expected history is known exactly.
 */
export function startTraffic(shop, node) {
  const raisePricesSql =
    'update product_price set sale_price = sale_price + 10 where product_no = any($1) returning sale_price'
  const documents = shop.db.collection('products')
  let lastReadPrice = 0
  const expectedHistory = [30_000]
  const errorMessages = []
  let isRunning = true
  const runUntilStopped = async (action) => {
    while (isRunning) await action().catch((error) => errorMessages.push(error.message))
  }

  const loops = Promise.all([
    runUntilStopped(() =>
      shop.sql.catalog(`with raised as (${raisePricesSql}) select pg_sleep(0.05)`, [KEYS]),
    ),
    runUntilStopped(async () => {
      const [{ sale_price: sale }] = await shop.sql.catalog(raisePricesSql, [[1]])
      await waitUntil(async () => expect((await documents.findOne({ _id: 1n })).price.sale).toBe(sale))
      expectedHistory.push(sale)
    }),
    runUntilStopped(async () => {
      const { status, body } = await node.get(`/v1/products?keys=${KEYS}`)
      if (status === 503) return
      expect([status, body.missing]).toEqual([200, []])
      lastReadPrice = body.items[0].price.sale
    }),
  ])

  return {
    /** Waits until three more changes have been stored and a newer price has been read. */
    async waitForProgress() {
      const [initialLength, initialPrice] = [expectedHistory.length, lastReadPrice]
      await waitUntil(() =>
        expect(expectedHistory.length > initialLength + 2 && lastReadPrice > initialPrice).toBe(true),
      )
    },
    async stop() {
      isRunning = false
      await loops
    },
    /** Call after `stop`. */
    async expectNothingLost() {
      expect(errorMessages).toEqual([])
      await shop.waitForConvergence()
      const prices = await shop.sql.catalog(
        'select sale_price from product_price where product_no = any($1) order by product_no',
        [KEYS],
      )
      await waitUntil(async () => {
        const { items } = (await node.get(`/v1/products?keys=${KEYS}`)).body
        expect(items.map(({ price }) => price.sale)).toEqual(prices.map((row) => row.sale_price))
        const history = (await node.get('/v1/products/1/history?limit=1000')).body
        expect(history.items.map(({ values }) => values.price.sale).reverse()).toEqual(
          expectedHistory.slice(-1000),
        )
      })
      // A recovery sweep would mask lost changes.
      expect(shop.logs.filter(({ alarm }) => ['lost-changes', 'history-gap'].includes(alarm))).toEqual([])
    },
  }
}
