import { type DocumentOf, type On, view } from '../index.ts'
import { computeBestPrice } from './pricing.ts'
import { type Catalog, catalog, community } from './sources.ts'
import { orderInbox, reviewsWritten } from './topics.ts'

const createSellerRoute = (on: On<Catalog>, columns: (keyof Catalog['seller'])[]) =>
  on('seller', columns).via('seller_no', (db, sellers) =>
    db.selectFrom('product').where('seller_no', 'in', sellers).select('product_no as key'),
  )

/** Rounded to one decimal place. */
const getAverageStars = ({ total, count }: { total: number; count: number }) =>
  Math.round((total * 10) / count) / 10

export const product = view('product', { version: 1 })
  // Every rebuild reads this section and a change to it rebuilds everything, so it has only the liveness inputs.
  .root('core', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('product as p')
        .innerJoin('seller as s', 's.seller_no', 'p.seller_no')
        .where('p.product_no', 'in', keys)
        .select(['p.product_no as key', 'p.status', 'p.is_shown as isShown', 's.status as sellerStatus'])
        .select(['p.sale_starts_at as startsAt', 'p.sale_ends_at as endsAt']),
    dirty: (on) => [
      on('product', ['seller_no', 'status', 'is_shown', 'sale_starts_at', 'sale_ends_at']).key('product_no'),
      createSellerRoute(on, ['status']),
    ],
  })
  .one('title', catalog, {
    load: (db, keys) =>
      db.selectFrom('product').where('product_no', 'in', keys).select(['product_no as key', 'name', 'brand']),
    dirty: (on) => [on('product', ['name', 'brand']).key('product_no')],
  })
  .one('seller', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('product as p')
        .innerJoin('seller as s', 's.seller_no', 'p.seller_no')
        .where('p.product_no', 'in', keys)
        .select(['p.product_no as key', 's.seller_no as no', 's.name', 's.grade']),
    dirty: (on) => [on('product', ['seller_no']).key('product_no'), createSellerRoute(on, ['name', 'grade'])],
  })
  .many('categories', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('product as p')
        .innerJoin('category_path as path', 'path.category_no', 'p.category_no')
        .innerJoin('category as c', 'c.category_no', 'path.ancestor_no')
        .where('p.product_no', 'in', keys)
        .select(['p.product_no as key', 'c.category_no as no', 'c.name'])
        .orderBy('path.depth'),
    dirty: (on) => [
      on('product', ['category_no']).key('product_no'),
      on('category_path', ['ancestor_no', 'depth']).via('category_no', (db, categories) =>
        db.selectFrom('product').where('category_no', 'in', categories).select('product_no as key'),
      ),
      on('category', ['name']).via('category_no', (db, ancestors) =>
        db
          .selectFrom('category_path as path')
          .innerJoin('product as p', 'p.category_no', 'path.category_no')
          .where('path.ancestor_no', 'in', ancestors)
          .select('p.product_no as key'),
      ),
    ],
  })
  .many('imageRows', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('product_image')
        .where('product_no', 'in', keys)
        .select(['product_no as key', 'url'])
        .orderBy('position'),
    dirty: (on) => [on('product_image', ['position', 'url']).key('product_no')],
  })
  .many('options', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('product_option')
        .where('product_no', 'in', keys)
        .select(['product_no as key', 'option_no as no', 'name', 'extra_price as extraPrice', 'stock'])
        .orderBy('option_no'),
    dirty: (on) => [on('product_option', ['option_no', 'name', 'extra_price', 'stock']).key('product_no')],
  })
  .one('basePrice', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('product_price')
        .where('product_no', 'in', keys)
        .select(['product_no as key', 'sale_price as sale', 'list_price as list']),
    dirty: (on) => [on('product_price', ['sale_price', 'list_price']).key('product_no')],
  })
  .many('promotions', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('product_promotion as link')
        .innerJoin('promotion as m', 'm.promotion_no', 'link.promotion_no')
        .where('link.product_no', 'in', keys)
        .select(['link.product_no as key', 'm.promotion_no as no', 'm.name', 'm.percent'])
        .select(['m.starts_at as startsAt', 'm.ends_at as endsAt'])
        .orderBy('m.promotion_no'),
    dirty: (on) => [
      on('product_promotion', ['promotion_no']).key('product_no'),
      on('promotion', ['name', 'percent', 'starts_at', 'ends_at']).via('promotion_no', (db, promotions) =>
        db
          .selectFrom('product_promotion')
          .where('promotion_no', 'in', promotions)
          .select('product_no as key'),
      ),
    ],
  })
  .many('coupons', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('product_coupon as link')
        .innerJoin('coupon as c', 'c.coupon_no', 'link.coupon_no')
        .where('link.product_no', 'in', keys)
        .where('c.is_active', 'is', true)
        .select(['link.product_no as key', 'c.coupon_no as no', 'c.name', 'c.kind', 'c.value'])
        .select(['c.max_discount as maxDiscount', 'c.min_spend as minSpend'])
        .select(['c.starts_at as startsAt', 'c.ends_at as endsAt'])
        .orderBy('c.coupon_no'),
    dirty: (on) => [
      on('product_coupon', ['coupon_no']).key('product_no'),
      on('coupon', [
        'name',
        'kind',
        'value',
        'max_discount',
        'min_spend',
        'is_active',
        'starts_at',
        'ends_at',
      ]).via('coupon_no', (db, coupons) =>
        db.selectFrom('product_coupon').where('coupon_no', 'in', coupons).select('product_no as key'),
      ),
    ],
  })
  .one('delivery', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('product as p')
        .innerJoin('delivery_policy as d', 'd.policy_no', 'p.delivery_policy_no')
        .where('p.product_no', 'in', keys)
        .select(['p.product_no as key', 'd.method', 'd.fee'])
        .select(['d.free_from as freeFrom', 'd.dispatch_days as dispatchDays']),
    dirty: (on) => [
      on('product', ['delivery_policy_no']).key('product_no'),
      on('delivery_policy', ['method', 'fee', 'free_from', 'dispatch_days']).via(
        'policy_no',
        (db, policies) =>
          db.selectFrom('product').where('delivery_policy_no', 'in', policies).select('product_no as key'),
      ),
    ],
  })
  .many('benefits', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('product_benefit')
        .where('product_no', 'in', keys)
        .select(['product_no as key', 'kind', 'label'])
        .orderBy('kind'),
    dirty: (on) => [on('product_benefit', ['kind', 'label']).key('product_no')],
  })
  // A nightly batch rewrites every row, so a scheduled refresh is cheaper than streaming the changes.
  .one('ranking', catalog, {
    load: (db, keys) =>
      db.selectFrom('product_ranking').where('product_no', 'in', keys).select(['product_no as key', 'score']),
    dirty: () => [],
    refresh: '0 18 * * *', // 03:00 in Seoul
  })
  .one('stars', community, {
    load: (db, keys) =>
      db
        .selectFrom('product_rating')
        .where('product_no', 'in', keys)
        .select(['product_no as key', 'review_count as count', 'star_total as total']),
    dirty: (on) => [
      on.topic(reviewsWritten).key(({ productNo }) => productNo),
      // Moderators update the table directly, without publishing a message.
      on('product_rating', ['review_count', 'star_total']).key('product_no'),
    ],
  })
  .one('counters', community, {
    load: (db, keys) =>
      db
        .selectFrom('product_counter')
        .where('product_no', 'in', keys)
        .select(['product_no as key', 'view_count as views', 'like_count as likes']),
    dirty: (on) => [on('product_counter', ['view_count', 'like_count']).key('product_no')],
    minIntervalMs: 1000,
  })
  .one('group', catalog, {
    load: (db, keys) =>
      db
        .selectFrom('product')
        .where('product_no', 'in', keys)
        .select(['product_no as key', 'group_no as no']),
    dirty: (on) => [on('product', ['group_no']).key('product_no')],
  })
  .one('orders', orderInbox)
  .liveWhen(
    ['core'],
    ({ core }, clock) =>
      core.status === 'selling' &&
      core.isShown &&
      core.sellerStatus === 'active' &&
      clock.within(core.startsAt, core.endsAt),
  )
  .derive('name', ['title'], ({ title }) => title?.name ?? '')
  .derive('brand', ['title'], ({ title }) => title?.brand ?? null)
  .derive('images', ['imageRows'], ({ imageRows }) => imageRows.map(({ url }) => url))
  .derive(
    'soldOut',
    ['options'],
    ({ options }) => options.length > 0 && options.every(({ stock }) => stock === 0),
  )
  .derive('price', ['basePrice', 'promotions', 'coupons'], computeBestPrice)
  .derive('rating', ['stars'], ({ stars }) =>
    stars?.count ? { average: getAverageStars(stars), count: stars.count } : null,
  )
  .derive('views', ['counters'], ({ counters }) => counters?.views ?? 0n)
  .derive('likes', ['counters'], ({ counters }) => counters?.likes ?? 0)
  .derive('reviews', ['stars'], ({ stars }) => stars?.count ?? 0)
  .derive('score', ['ranking'], ({ ranking }) => ranking?.score ?? 0)
  .derive('groupNo', ['group'], ({ group }) => group?.no ?? null)
  .derive('finalPrice', ['price'], ({ price }) => price?.final ?? null)
  .derive('onSale', ['soldOut', 'price'], ({ soldOut, price }) => !soldOut && price !== null)
  .output('products', {
    history: { fields: ['price'], lowest: 'price.final', store: 'history' },
    fields: [
      'name',
      'brand',
      'categories',
      'images',
      'options',
      'soldOut',
      'seller',
      'price',
      'delivery',
      'benefits',
      'rating',
    ],
    merge: { stats: 'product_stats' },
  })
  // Counters change far more often than cards, and a small separate document is cheaper to rewrite.
  .output('product_stats', { fields: ['views', 'likes', 'reviews', 'orders'] })
  .output('product_index', {
    fields: ['groupNo', 'onSale', 'score', 'finalPrice'],
    cache: false,
    liveCheck: true,
    indexes: { byGroup: { groupNo: 'asc', onSale: 'desc', score: 'desc', finalPrice: 'asc' } },
    queries: {
      representative: { index: 'byGroup', by: { groupNo: 'integer' }, first: true },
      offers: { index: 'byGroup', by: { groupNo: 'integer' } },
    },
  })

export type ProductCard = DocumentOf<typeof product, 'products'>
export type ProductStats = DocumentOf<typeof product, 'product_stats'>
