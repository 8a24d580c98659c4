import { ThorError } from '../../actors/core/error.ts'
import type { SqlExecutor } from '../../runtime/ports/source-database.ts'
import { createRandomSql, type RandomSql, selectElement } from './random-sql.ts'
import {
  BRANDS,
  CITIES,
  DESCRIPTION,
  NAME_PREFIXES,
  NAME_SUFFIXES,
  OPTION_NAMES,
  PRODUCT_TYPES,
  PROMOTION_NAMES,
  SELLER_SUFFIXES,
} from './sample-data.ts'
import { catalogSchema, communitySchema } from './schema.ts'

export interface ShopDatabases {
  readonly catalog: SqlExecutor
  readonly community: SqlExecutor
}

/** Products up to this number are live and the simulation never changes them, so they suit manual tests. */
export const RESERVED_PRODUCTS = 100
/** The first sellers and coupons are used only by the reserved products. */
const RESERVED_SELLERS = 5
const RESERVED_COUPONS = 2
const PRODUCTS_PER_CHUNK = 50_000

/** Creates and populates the shop's tables. The same `seed` gives the same rows, with times relative to now. */
export async function seedShop(
  { catalog, community }: ShopDatabases,
  { products = 10_000, seed = 1 }: { products?: number; seed?: number } = {},
): Promise<void> {
  if (!Number.isSafeInteger(products) || products < 1) {
    throw new ThorError('bad-setting', `Option "products" must be an integer >= 1; received ${products}.`)
  }
  if (!Number.isSafeInteger(seed)) {
    throw new ThorError('bad-setting', `Option "seed" must be an integer; received ${seed}.`)
  }
  const random = createRandomSql(seed)
  const rowCounts = getRowCounts(products)
  await executeStatements(catalog, [
    ...catalogSchema,
    ...buildCategoryInserts(),
    ...buildSharedInserts(random, rowCounts),
  ])
  await executeStatements(community, communitySchema)
  for (let first = 1; first <= products; first += PRODUCTS_PER_CHUNK) {
    const chunk = generateSeries(first, Math.min(first + PRODUCTS_PER_CHUNK - 1, products))
    await executeStatements(catalog, buildProductInserts(random, rowCounts, chunk))
    await executeStatements(community, [buildRatingInsert(random, chunk), buildCounterInsert(random, chunk)])
  }
  await executeStatements(catalog, [...EXAMPLE_PRODUCT_STATEMENTS, ...ADVANCE_IDENTITY_STATEMENTS, 'analyze'])
  await executeStatements(community, QNA_STATEMENTS)
  await community('analyze product_rating, product_counter')
}

async function executeStatements(sql: SqlExecutor, statements: readonly string[]): Promise<void> {
  for (const statement of statements) await sql(statement)
}

const generateSeries = (first: number, last: number) => `generate_series(${first}::bigint, ${last}) n`

type RowCounts = ReturnType<typeof getRowCounts>

function getRowCounts(products: number) {
  const scaleCount = (productsPerRow: number, minimum: number) =>
    Math.max(minimum, Math.ceil(products / productsPerRow))
  return {
    sellers: scaleCount(50, 30),
    coupons: scaleCount(250, 20),
    promotions: scaleCount(1000, 10),
    policies: scaleCount(500, 12),
  }
}

function buildCategoryInserts(): string[] {
  // Leaf categories are numbered first, so that `category_no` is 1 + the index in PRODUCT_TYPES.
  const names = [
    ...new Set([...PRODUCT_TYPES.map(({ name }) => name), ...PRODUCT_TYPES.flatMap(({ path }) => path)]),
  ]
  const getCategoryNo = (name: string) => names.indexOf(name) + 1
  const paths = PRODUCT_TYPES.flatMap(({ path }) =>
    path.flatMap((name, level) =>
      path
        .slice(0, level + 1)
        .map((ancestor, depth) => `(${getCategoryNo(name)}, ${depth + 1}, ${getCategoryNo(ancestor)})`),
    ),
  )
  return [
    `insert into category (category_no, name) values ${names.map((name) => `(${getCategoryNo(name)}, '${name}')`)}`,
    `insert into category_path (category_no, depth, ancestor_no) values ${[...new Set(paths)]}`,
  ]
}

function buildSharedInserts(random: RandomSql, rowCounts: RowCounts): string[] {
  const { randomInt, randomElement, randomInterval } = random
  // Of every five offers, one has not started, one has ended and three are active.
  const period = `case n % 5 when 3 then now() + ${randomInterval('start')} else now() - interval '31 days' end,
    case n % 5 when 3 then now() + ${randomInterval('start')} + interval '7 days'
               when 4 then now() - ${randomInterval('end')} else now() + ${randomInterval('end')} end`
  const percent = randomElement('percent', [5, 7, 10, 15, 20, 30])
  const amount = randomElement('won', [1000, 2000, 3000, 5000])
  return [
    `insert into seller (seller_no, name, grade, status)
     select n, ${randomElement('city', CITIES)} || ' ' || ${randomElement('brand', BRANDS)} || ${randomElement('kind', SELLER_SUFFIXES)},
       ${randomElement('grade', ['new', 'good', 'good', 'top'])},
       case n % 40 when 20 then 'suspended' when 0 then 'closed' else 'active' end
     from ${generateSeries(1, rowCounts.sellers)}`,
    `insert into delivery_policy (policy_no, method, fee, free_from, dispatch_days)
     select n, ${randomElement('method', ['parcel', 'parcel', 'parcel', 'dawn', 'freight'])}, fee,
       case when fee > 0 then ${randomElement('free', [20_000, 30_000, 50_000])} end, ${randomInt('days', 4)}
     from ${generateSeries(1, rowCounts.policies)}, lateral (select ${randomElement('fee', [0, 0, 2500, 3000, 4000])} as fee) f`,
    `insert into coupon (coupon_no, name, kind, value, max_discount, min_spend)
     values (1, '10% 할인 쿠폰', 'rate', 10, 5000, 10000), (2, '2000원 할인 쿠폰', 'amount', 2000, null, 20000)`,
    `insert into coupon (coupon_no, name, kind, value, max_discount, min_spend, starts_at, ends_at)
     select n, case when rate then ${percent} || '%' else ${amount} || '원' end || ' 할인 쿠폰',
       case when rate then 'rate' else 'amount' end, case when rate then ${percent} else ${amount} end,
       case when rate then ${randomElement('cap', [3000, 5000, 10_000, 50_000])} end,
       ${randomElement('spend', [0, 10_000, 20_000, 50_000])}, ${period}
     from ${generateSeries(RESERVED_COUPONS + 1, rowCounts.coupons)}, lateral (select n % 2 = 1 as rate) k`,
    `insert into promotion (promotion_no, name, percent, starts_at, ends_at)
     select n, ${randomElement('event', PROMOTION_NAMES)}, ${percent}, ${period} from ${generateSeries(1, rowCounts.promotions)}`,
  ]
}

function buildProductInserts(random: RandomSql, rowCounts: RowCounts, chunk: string): string[] {
  const { randomInt, randomBoolean, randomElement, randomSkewedInt, randomInterval } = random
  const isUnreserved = `n > ${RESERVED_PRODUCTS}`
  // Each four consecutive products are offers of the same item.
  const group = '(n + 3) / 4'
  const typeIndex = randomInt('type', PRODUCT_TYPES.length, group)
  const brand = selectElement(BRANDS, randomInt('brand', BRANDS.length, group))
  const typeName = selectElement(
    PRODUCT_TYPES.map(({ name }) => name),
    typeIndex,
  )
  const typicalPrice = selectElement(
    PRODUCT_TYPES.map(({ price }) => price),
    typeIndex,
  )
  const isInPercentile = (from: number, to: number) =>
    `${isUnreserved} and ${randomInt('status', 100)} between ${from} and ${to}`
  return [
    `insert into product (product_no, seller_no, name, brand, description, category_no, group_no,
       delivery_policy_no, status, is_shown, sale_starts_at, sale_ends_at)
     select n,
       case when ${isUnreserved} then ${RESERVED_SELLERS + 1} + ${randomSkewedInt('seller', rowCounts.sellers - RESERVED_SELLERS)}
            else 1 + (n - 1) % ${RESERVED_SELLERS} end,
       concat_ws(' ', ${brand}, ${randomElement('quality', NAME_PREFIXES)}, ${typeName}, ${randomElement('pack', NAME_SUFFIXES)}), ${brand},
       repeat('${DESCRIPTION}', case when n % 100 = 1 then 100 else 1 + ${randomInt('description', 3)} end),
       1 + ${typeIndex}, ${group}, 1 + ${randomSkewedInt('policy', rowCounts.policies)},
       case when ${isInPercentile(0, 1)} then 'paused' when ${isInPercentile(2, 2)} then 'ended' else 'selling' end,
       not (${isInPercentile(3, 4)}),
       case when ${isInPercentile(5, 6)} then now() + ${randomInterval('opens')} else now() - interval '31 days' end,
       case when ${isInPercentile(7, 8)} then now() - ${randomInterval('closes')} when ${isInPercentile(9, 13)} then now() + ${randomInterval('closes')} end
     from ${chunk}`,
    `insert into product_price (product_no, sale_price, list_price, cost_price)
     select n, hundreds * 100, case when ${randomBoolean('listed', 40)} then hundreds * 5 / 4 * 100 end, hundreds * 70
     from ${chunk}, lateral (select ${typicalPrice} * (70 + ${randomInt('price', 61)}) / 10000 as hundreds) p`,
    `insert into product_image (product_no, position, url)
     select n, i, 'https://images.example.com/products/' || n || '/' || i || '.jpg'
     from ${chunk}, generate_series(1, 1 + ${randomInt('images', 3)}) i`,
    `insert into product_option (product_no, option_no, name, extra_price, stock)
     select n, i, ${selectElement(OPTION_NAMES, 'i - 1')}, (i - 1) * (${typicalPrice} / 2000) * 1000,
       greatest(0, ${randomInt('stock', 300, `n * ${OPTION_NAMES.length} + i`)} - 20)
     from ${chunk}, generate_series(1, 1 + ${randomSkewedInt('options', OPTION_NAMES.length)}) i`,
    `insert into product_benefit (product_no, kind, label)
     select n, 'points', (1 + ${randomInt('rate', 5)}) || '% 포인트 적립' from ${chunk} where ${randomBoolean('points', 40)}
     union all select n, 'instalments', '최대 12개월 무이자' from ${chunk} where ${typicalPrice} >= 100000
     union all select n, 'gift', '사은품 증정' from ${chunk} where ${randomBoolean('gift', 5)}`,
    `insert into product_coupon (product_no, coupon_no)
     select n, case when ${isUnreserved}
       then ${RESERVED_COUPONS + 1} + ${randomInt('coupon', rowCounts.coupons - RESERVED_COUPONS, 'n * 2 + i')} else i end
     from ${chunk}, generate_series(1, ${randomSkewedInt('coupons', RESERVED_COUPONS + 1)}) i
     on conflict do nothing`,
    `insert into product_promotion (product_no, promotion_no)
     select n, 1 + ${randomInt('promotion', rowCounts.promotions)} from ${chunk} where ${isUnreserved} and ${randomBoolean('promoted', 15)}`,
    // One product in a hundred, at 30% off. Of every five deals after the first, one has not started.
    `insert into deal (deal_no, product_no, title, deal_price, quantity, sold, starts_at, ends_at)
     select n / 100 + 1, n, ${randomElement('event', PROMOTION_NAMES)} || ' ' || ${typeName}, sale_price * 7 / 1000 * 100,
       100, ${randomInt('sold', 90)}, starts, case when ${isUnreserved} then coalesce(starts, now()) + ${randomInterval('deal')} end
     from ${chunk} join product_price on product_no = n,
       lateral (select case when n % 500 = 402 then now() + ${randomInterval('start')} end as starts) s
     where n % 100 = 2`,
    `insert into product_ranking (product_no, score) select n, ${randomSkewedInt('ranking', 10_000)} from ${chunk}`,
  ]
}

function buildRatingInsert({ randomInt, randomBoolean, randomSkewedInt }: RandomSql, chunk: string): string {
  return `insert into product_rating (product_no, review_count, star_total)
    select n, reviews, reviews * (35 + ${randomInt('stars', 16)}) / 10
    from ${chunk}, lateral (select 1 + ${randomSkewedInt('reviews', 2000)} as reviews) r
    where n = 1 or ${randomBoolean('reviewed', 80)}`
}

function buildCounterInsert({ randomInt, randomSkewedInt }: RandomSql, chunk: string): string {
  return `insert into product_counter (product_no, view_count, like_count)
    select n, views, views * ${randomInt('likes', 50)} / 1000
    from ${chunk}, lateral (select ${randomSkewedInt('views', 500_000)} as views) v`
}

/** Ten questions on each of products 1 to 3. Post 100 + n answers question n, if n is even. */
const QNA_STATEMENTS = [
  `insert into qna_post select n, (n + 9) / 10, '구매자 ' || n, '오늘 주문하면 언제 받을 수 있나요?', n % 10 = 5,
     now() - (31 - n) * interval '1 day' from generate_series(1, 30) n`,
  `insert into qna_question select post_no, '배송 문의 ' || post_no from qna_post`,
  `insert into qna_post select 100 + post_no, product_no, '판매자', '내일 도착합니다.', false,
     created_at + interval '1 hour' from qna_post where post_no % 2 = 0`,
  'insert into qna_answer select post_no, post_no - 100, true, post_no % 4 = 0 from qna_post where post_no > 100',
  'insert into qna_counter select post_no, post_no * 7 % 90, post_no % 6, post_no % 3 from qna_post',
]

/** Product 1 is the same under every seed, because the documentation uses it. */
const EXAMPLE_PRODUCT_STATEMENTS = [
  `update seller set name = '청송 햇살농원', grade = 'top' where seller_no = 1`,
  `update product set name = '청송 꿀사과 5kg 한 상자', brand = '햇살농원', category_no = 1, group_no = null
   where product_no = 1`,
  'update product_price set sale_price = 30000, list_price = 36000, cost_price = 21000 where product_no = 1',
  ...['option', 'benefit', 'coupon'].map((suffix) => `delete from product_${suffix} where product_no = 1`),
  `insert into product_option values (1, 1, '가정용', 0, 120), (1, 2, '선물용', 5000, 40)`,
  `insert into product_benefit values (1, 'points', '1% 포인트 적립')`,
  'insert into product_coupon values (1, 1)',
]

/** Advances the identity sequences past the generated rows, so that a manual insert can omit its id. */
const ADVANCE_IDENTITY_STATEMENTS = Object.entries({
  seller: 'seller_no',
  category: 'category_no',
  delivery_policy: 'policy_no',
  product: 'product_no',
  coupon: 'coupon_no',
  promotion: 'promotion_no',
  deal: 'deal_no',
}).map(
  ([table, column]) =>
    `select setval(pg_get_serial_sequence('${table}', '${column}'), max(${column})) from ${table}`,
)
