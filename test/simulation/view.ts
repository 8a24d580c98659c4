import { postgres, view } from '../../actors/index.ts'
import { compileView } from '../../actors/view/view.ts'

/** Timestamps are in milliseconds since the Unix epoch. */
interface Rows {
  product: { no: number; name: string; seller: number; selling: boolean; opensAt: number; closesAt: number }
  seller: { no: number; name: string; suspended: boolean }
  price: { no: number; amount: number }
  coupon: { no: number; off: number; endsAt: number }
  rating: { no: number; stars: number }
}
export type Tables = { [Table in keyof Rows]: Map<number, Rows[Table]> }

export const createEmptyTables = (): Tables => ({
  product: new Map(),
  seller: new Map(),
  price: new Map(),
  coupon: new Map(),
  rating: new Map(),
})

const catalog = postgres<Rows>('catalog')
const community = postgres<Rows>('community')

const createKeyedSection = (table) => ({
  load: (db, keys) => db.selectFrom(table).where('no', 'in', keys).selectAll().select('no as key'),
  dirty: (on) => [on(table).key('no')],
})

const createSellerSection = (column) => ({
  load: (db, keys) =>
    db
      .selectFrom('product')
      .innerJoin('seller', 'seller.no', 'product.seller')
      .where('product.no', 'in', keys)
      .select(['product.no as key', `seller.${column}`]),
  dirty: (on) => [
    on('product', ['seller']).key('no'),
    on('seller', [column]).via('no', (db, sellers) =>
      db.selectFrom('product').where('seller', 'in', sellers).select('no as key'),
    ),
  ],
})

/** The smallest view with two databases, two outputs, fan-outs, wake-ups and a value that can tear or fail. */
const productBuilder = view('product', { version: 1 })
  .root('core', catalog, createKeyedSection('product'))
  .one('standing', catalog, createSellerSection('suspended'))
  .one('seller', catalog, createSellerSection('name'))
  .one('listPrice', catalog, createKeyedSection('price'))
  .one('coupon', catalog, createKeyedSection('coupon'))
  .one('rating', community, createKeyedSection('rating'))
  .liveWhen(
    ['core', 'standing'],
    ({ core, standing }, clock) =>
      core.selling && !standing.suspended && clock.within(new Date(core.opensAt), new Date(core.closesAt)),
  )
  .derive('name', ['core'], ({ core }) => core.name)
  .derive('shop', ['seller'], ({ seller }) => seller.name)
  .derive('stars', ['rating'], ({ rating }) => rating?.stars)
  .derive('price', ['listPrice', 'coupon'], ({ listPrice, coupon }, clock) => {
    if (listPrice.amount < 0) throw new Error('The price is negative.')
    return `${listPrice.amount} less ${coupon && !clock.reached(new Date(coupon.endsAt)) ? coupon.off : 0}`
  })
  .output('cards', { fields: ['name', 'shop', 'price', 'stars'] })
  .output('offers', { fields: ['price'] })

export const product = compileView(productBuilder.viewDefinition)

/** A new definition under which no product is live. */
export const mistypedProduct = compileView(
  productBuilder.liveWhen(['core'], ({ core }) => core.selling === 'true').viewDefinition,
)

const getSeller = (tables: Tables, no: number) => tables.seller.get(tables.product.get(no)?.seller)

/** By section name: the row that its query returns for one key. */
export const SECTION_QUERIES: Record<string, (tables: Tables, no: number) => object | undefined> = {
  core: (tables, no) => tables.product.get(no),
  standing: getSeller,
  seller: getSeller,
  listPrice: (tables, no) => tables.price.get(no),
  coupon: (tables, no) => tables.coupon.get(no),
  rating: (tables, no) => tables.rating.get(no),
}
