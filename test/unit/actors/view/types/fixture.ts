import { type DocumentOf, inbox, type LiveDocument, service, view } from '../../../../../actors/index.ts'
import { catalog, community, orderTotals, type ProductCard } from '../../../../../actors/shop/index.ts'

type IsEqual<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false

const base = view('item', { version: 1 })
  .root('core', catalog, {
    load: (db, keys) =>
      db.selectFrom('product').where('product_no', 'in', keys).select(['product_no as key', 'name']),
    dirty: (on) => [on('product', ['name']).key('product_no')],
  })
  .many('images', catalog, {
    load: (db, keys) =>
      db.selectFrom('product_image').where('product_no', 'in', keys).select(['product_no as key', 'url']),
    dirty: (on) => [on('product_image').key('product_no')],
  })
  .one('rating', community, {
    load: (db, keys) =>
      db
        .selectFrom('product_rating')
        .where('product_no', 'in', keys)
        .select(['product_no as key', 'review_count']),
    dirty: (on) => [on('product_rating').key('product_no')],
  })
  .derive('length', ['core'], ({ core }) => core.name.length)

const item = base.output('items', { fields: ['images', 'rating', 'length'] })

true satisfies IsEqual<
  DocumentOf<typeof item, 'items'>,
  { images: { url: string }[]; rating: { review_count: number } | null; length: number }
>
true satisfies IsEqual<NonNullable<ProductCard['price']>['final'], number>
true satisfies IsEqual<NonNullable<ProductCard['seller']>['name'], string>

base.one('wrong', catalog, {
  load: (db) => {
    // @ts-expect-error an unknown table in a query
    db.selectFrom('prodcut')
    // @ts-expect-error a table of another source
    db.selectFrom('product_rating')
    // @ts-expect-error an unknown column in a query
    db.selectFrom('product').select('nmae')
    return db.selectFrom('product').select('product_no as key')
  },
  dirty: (on) => [
    // @ts-expect-error an unknown table in a route
    on('prodcut').key('product_no'),
    // @ts-expect-error a column of another table in a filter
    on('product', ['sale_price']).key('product_no'),
    // @ts-expect-error an unknown key column
    on('seller').key('product_no'),
    // @ts-expect-error a lookup that selects no key
    on('seller').via('seller_no', (db) => db.selectFrom('product').select('product_no')),
  ],
})

view('keyless', { version: 1 }).root('core', catalog, {
  // @ts-expect-error a section that selects no key
  load: (db) => db.selectFrom('product').select('name'),
  dirty: () => [],
})

// @ts-expect-error an unknown input of a derived value
base.derive('wrong', ['coer'], () => 1)
// @ts-expect-error an input that was not listed
base.derive('wrong', ['core'], ({ images }) => images)
// @ts-expect-error a column that was not selected
base.derive('wrong', ['core'], ({ core }) => core.status)
// @ts-expect-error a section that may have no row
base.derive('wrong', ['rating'], ({ rating }) => rating.review_count)
// @ts-expect-error an unknown input of liveness
base.liveWhen(['coer'], () => true)
// @ts-expect-error an unknown field of an output
base.output('wrong', { fields: ['lenght'] })
// @ts-expect-error an unknown output
export type UnknownOutputDocument = DocumentOf<typeof item, 'itmes'>

const counted = base
  .one(
    'orders',
    inbox(orderTotals, { key: (message) => message.productNo, version: (message) => message.version }),
  )
  .one('remote', service('remote'), {
    load: async (keys) => keys.map((key) => ({ key, up: true })),
    dirty: (on) => [
      on.topic(orderTotals).key((message) => [message.productNo]),
      // @ts-expect-error a field that the schema lacks
      on.topic(orderTotals).key((message) => message.prodcutNo),
    ],
  })
  .output('counts', { fields: ['orders', 'remote'] })

true satisfies IsEqual<
  DocumentOf<typeof counted, 'counts'>,
  { orders: { productNo: bigint; version: bigint; count: number } | null; remote: { up: boolean } | null }
>

base.output('tracked', { fields: ['rating'], history: { fields: ['rating'], lowest: 'rating.review_count' } })
// @ts-expect-error a history of a field that the output lacks
base.output('wrong', { fields: ['rating'], history: { fields: ['core'] } })
// @ts-expect-error a `lowest` path outside the history fields
base.output('wrong', { fields: ['rating'], history: { fields: ['rating'], lowest: 'ratign.review_count' } })

true satisfies IsEqual<keyof LiveDocument<DocumentOf<typeof counted, 'counts'>>, '_id' | 'orders' | 'remote'>
