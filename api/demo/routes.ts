import { setImmediate } from 'node:timers/promises'
import { z } from 'zod'
import { ThorError } from '../../actors/core/error.ts'
import { parseKey } from '../../actors/core/key.ts'
import type { App } from '../http/common/app.ts'
import type { ShopDatabases } from './generator.ts'

const COUPON = { percent: 20, seconds: 20 }
const FLASH_SALE = { changes: 500, changesPerTick: 20, percent: 10 }

const keyParams = z.object({ key: z.string() })
const createRouteSchema = (summary: string) => ({ tags: ['demo'], summary, params: keyParams })

/** Exposes seller updates over HTTP, since no SQL client can connect to the embedded database. */
export function createSellerRoutes({ catalog }: ShopDatabases): (app: App) => void {
  /** Binds the key to `$1`. `statement` must return a row if and only if the entity exists. */
  async function executeForKey(
    entity: 'product' | 'seller',
    rawKey: string,
    statement: string,
    ...values: unknown[]
  ) {
    const key = parseKey('integer', rawKey)
    const [row] = await catalog(statement, [key, ...values])
    if (!row) throw new ThorError('not-found', `No ${entity} with key ${key} exists.`)
    return { key, ...row } as Record<string, unknown>
  }

  return (app) => {
    app.put(
      '/products/:key/price',
      {
        schema: {
          ...createRouteSchema("Change a product's price in the source"),
          body: z.strictObject({ sale: z.int().min(0).max(1_000_000_000) }),
        },
      },
      ({ params, body }) =>
        executeForKey(
          'product',
          params.key,
          'update product_price set sale_price = $2 where product_no = $1 returning sale_price as sale',
          body.sale,
        ),
    )

    app.post(
      '/products/:key/coupon',
      { schema: createRouteSchema(`Start a ${COUPON.percent}% coupon that ends in ${COUPON.seconds} s`) },
      ({ params }) =>
        executeForKey(
          'product',
          params.key,
          `with new_coupon as (
             insert into coupon (name, kind, value, ends_at)
             select '${COUPON.percent}% 깜짝 쿠폰', 'rate', ${COUPON.percent}, now() + interval '${COUPON.seconds} s'
             from product where product_no = $1 returning coupon_no)
           insert into product_coupon select $1, coupon_no from new_coupon returning coupon_no as coupon`,
        ),
    )

    app.post(
      '/products/:key/flash-sale',
      {
        schema: createRouteSchema(
          `Lower a price by ${FLASH_SALE.percent}%, in ${FLASH_SALE.changes} commits`,
        ),
      },
      async ({ params }) => {
        const { changes, changesPerTick, percent } = FLASH_SALE
        const { key, sale: currentSale } = await executeForKey(
          'product',
          params.key,
          'select sale_price as sale from product_price where product_no = $1',
        )
        const startPrice = Number(currentSale)
        const sale = Math.floor((startPrice * (100 - percent)) / 1000) * 10
        for (let step = 1; step <= changes; step++) {
          const price = Math.round(startPrice + ((sale - startPrice) * step) / changes)
          await catalog('update product_price set sale_price = $2 where product_no = $1', [key, price])
          // The embedded database runs on this thread, and would otherwise block the event loop until the last update.
          if (step % changesPerTick === 0) await setImmediate()
        }
        return { key, sale, changes }
      },
    )

    app.put(
      '/sellers/:key/name',
      {
        schema: {
          ...createRouteSchema('Rename a seller, which fans out to its products'),
          body: z.strictObject({
            name: z.string().regex(/^\P{Cc}{1,100}$/u, 'Expected 1 to 100 printable characters.'),
          }),
        },
      },
      ({ params, body }) =>
        executeForKey(
          'seller',
          params.key,
          'update seller set name = $2 where seller_no = $1::bigint returning name',
          body.name,
        ),
    )
  }
}
