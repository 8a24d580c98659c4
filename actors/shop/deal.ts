import { type DocumentOf, view } from '../index.ts'
import { catalog } from './sources.ts'

/** A product at a special price, for a limited period and quantity. */
export const deal = view('deal', { version: 1 })
  .root('core', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('deal as d')
        .innerJoin('product as p', 'p.product_no', 'd.product_no')
        .innerJoin('seller as s', 's.seller_no', 'p.seller_no')
        .where('d.deal_no', 'in', keys)
        .where('p.status', '=', 'selling')
        .where('p.is_shown', 'is', true)
        .where('s.status', '=', 'active')
        .select(['d.deal_no as key', 'd.product_no as product'])
        .select(['d.starts_at as startsAt', 'd.ends_at as endsAt'])
        .select(['p.sale_starts_at as saleStartsAt', 'p.sale_ends_at as saleEndsAt']),
    dirty: (on) => [
      on('deal', ['product_no', 'starts_at', 'ends_at']).key('deal_no'),
      on('product', ['seller_no', 'status', 'is_shown', 'sale_starts_at', 'sale_ends_at']).via(
        'product_no',
        (db, products) => db.selectFrom('deal').where('product_no', 'in', products).select('deal_no as key'),
      ),
      on('seller', ['status']).via('seller_no', (db, sellers) =>
        db
          .selectFrom('deal as d')
          .innerJoin('product as p', 'p.product_no', 'd.product_no')
          .where('p.seller_no', 'in', sellers)
          .select('d.deal_no as key'),
      ),
    ],
  })
  .one('terms', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('deal')
        .where('deal_no', 'in', keys)
        .select(['deal_no as key', 'title', 'deal_price as price', 'quantity', 'sold']),
    dirty: (on) => [on('deal', ['title', 'deal_price', 'quantity', 'sold']).key('deal_no')],
  })
  .liveWhen(
    ['core'],
    ({ core }, clock) =>
      clock.within(core.startsAt, core.endsAt) && clock.within(core.saleStartsAt, core.saleEndsAt),
  )
  .derive('product', ['core'], ({ core }) => core.product)
  .derive('endsAt', ['core'], ({ core }) => core.endsAt)
  .derive('title', ['terms'], ({ terms }) => terms?.title ?? '')
  .derive('price', ['terms'], ({ terms }) => terms?.price ?? null)
  .derive('left', ['terms'], ({ terms }) => Math.max(0, (terms?.quantity ?? 0) - (terms?.sold ?? 0)))
  // A separate store, so that a traffic spike on a deal cannot overload the store of the product cards.
  .output('deals', { fields: ['product', 'title', 'price', 'left', 'endsAt'], store: 'deals' })

export type Deal = DocumentOf<typeof deal, 'deals'>
