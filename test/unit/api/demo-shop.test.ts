import { PGlite, types } from '@electric-sql/pglite'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { bindBatch } from '../../../actors/dialects/postgres.ts'
import config from '../../../actors/shop/index.ts'
import { WakeUpTrackingClock } from '../../../actors/view/clock.ts'
import { compileViews } from '../../../actors/view/config.ts'
import { seedShop } from '../../../api/demo/generator.ts'
import { simulateSellers } from '../../../api/demo/sellers.ts'

const PRODUCT_COUNT = 1000
const [view] = compileViews(config)
const querySections = view.sections.filter(({ query }) => query)
const createKeyRange = (first, last) =>
  Array.from({ length: last - first + 1 }, (_, index) => String(first + index))

let db: PGlite
const sql = async (text, values) => (await db.query(text, values)).rows
const databases = { catalog: sql, community: sql }
const createStatement = (query, batch) =>
  bindBatch(query, `{${batch}}`, (placeholder) => `= any(${placeholder})`)

beforeAll(async () => {
  db = await PGlite.create({ parsers: { [types.INT8]: BigInt } })
  await reseed()
})
afterAll(() => db.close())

async function reseed(seed = 1) {
  await db.exec('drop schema public cascade; create schema public')
  await seedShop(databases, { products: PRODUCT_COUNT, seed })
}

function runQuery(query, batch) {
  const { text, values } = createStatement(query, batch)
  return sql(text, values)
}

/** Builds each key's card with the view's queries and functions. A key that is not live gives null. */
async function buildCards(keys) {
  const rowsBySection = new Map()
  for (const section of querySections) rowsBySection.set(section.name, await runQuery(section.query, keys))
  const clock = new WakeUpTrackingClock(new Date())
  return keys.map((cardKey) => {
    const evaluateFields = (fields) =>
      Object.fromEntries(fields.map((field) => [field.name, evaluateField(field)]))
    function evaluateField({ name, shape, derivation }) {
      if (derivation) return derivation.compute(evaluateFields(derivation.inputs), clock)
      const rows = rowsBySection.get(name) ?? []
      const keyRows = rows.filter(({ key }) => key === BigInt(cardKey)).map(({ key: _, ...data }) => data)
      return shape === 'many' ? keyRows : (keyRows[0] ?? null)
    }
    return evaluateField(view.fields[0]) && view.conditions.every(evaluateField)
      ? evaluateFields(view.outputs[0].fields)
      : null
  })
}

/** The table columns that a query depends on, as PostgreSQL records them for a view. */
async function getColumnsRead(query) {
  await sql(`create view probe as ${query.fragments.join('is null')}`)
  const columns = await sql(`select table_name as table, column_name as column
    from information_schema.view_column_usage where view_name = 'probe'`)
  await sql('drop view probe')
  expect(columns).not.toEqual([])
  return columns
}

describe('the product view', () => {
  const streamedSections = querySections.filter(({ refresh }) => !refresh)
  test.each(streamedSections)(
    '$name watches exactly the columns that it reads',
    async ({ query, routes }) => {
      const read = (await getColumnsRead(query)).map(({ table, column }) => `${table}.${column}`)
      const watched = routes.flatMap(({ table, column, columns }) =>
        [column, ...columns].map((name) => `${table}.${name}`),
      )
      expect(new Set(watched)).toEqual(new Set(read))
    },
  )

  test.each(view.boundRoutes.filter(({ lookup }) => lookup))(
    '$id finds every product that embeds a row, without reading that row',
    async ({ table, column, lookup, section }) => {
      expect((await getColumnsRead(lookup)).map((read) => read.table)).not.toContain(table)
      const found = new Set((await runQuery(lookup, [1])).map(({ key }) => key))
      const before = await runQuery(section.query, createKeyRange(1, PRODUCT_COUNT))
      await sql('begin')
      await sql(`delete from ${table} where ${column} = 1`)
      const after = await runQuery(section.query, createKeyRange(1, PRODUCT_COUNT))
      await sql('rollback')
      const countRows = (rows, expectedKey) => rows.filter(({ key }) => key === expectedKey).length
      const changed = before
        .map(({ key }) => key)
        .filter((key) => countRows(before, key) !== countRows(after, key))
      expect(found.size).toBeGreaterThan(0)
      expect(found).toEqual(new Set(changed))
    },
  )

  test('a product inserted manually is live, with or without a price', async () => {
    const [{ key }] = await sql(
      `insert into product (seller_no, name) values (1, '배') returning product_no as key`,
    )
    expect(await buildCards([key])).toMatchObject([{ name: '배', price: null, rating: null, soldOut: false }])
    await sql('insert into product_price (product_no, sale_price) values ($1, 9000)', [key])
    expect(await buildCards([key])).toMatchObject([{ price: { sale: 9000, final: 9000 } }])
  })
})

describe('the generator', () => {
  test('product 1 is a box of apples at 30,000 won', async () => {
    expect(await buildCards(['1'])).toMatchObject([
      {
        name: '청송 꿀사과 5kg 한 상자',
        seller: { name: '청송 햇살농원' },
        categories: [{ name: '식품' }, { name: '과일' }, { name: '사과' }],
        price: { sale: 30_000, final: 27_000 },
      },
    ])
  })

  test('products 1 to 100 are live, and others are not, for every reason', async () => {
    expect(await buildCards(createKeyRange(1, 100))).not.toContain(null)
    const reasons = [
      "p.status <> 'selling'",
      'not is_shown',
      'sale_starts_at > now()',
      'sale_ends_at < now()',
      "s.status <> 'active'",
    ]
    for (const reason of reasons) {
      const rows = await sql(
        `select product_no from product p join seller s using (seller_no) where ${reason}`,
      )
      expect(rows.length, reason).toBeLessThan(PRODUCT_COUNT / 10)
      expect(new Set(await buildCards(rows.map((row) => row.product_no))), reason).toEqual(new Set([null]))
    }
  })

  test('the same seed generates the same shop, and a different seed a different one', async () => {
    const generateShopJson = async (seed) => {
      await reseed(seed)
      return JSON.stringify(await buildCards(createKeyRange(1, 400)), (name, value) =>
        name === 'endsAt' ? undefined : value,
      )
    }
    const first = await generateShopJson(7)
    expect(await generateShopJson(7)).toBe(first)
    expect(await generateShopJson(8)).not.toBe(first)
  })

  test.each([{ products: 0 }, { products: 1.5 }, { seed: Number.NaN }])('rejects %o', async (options) => {
    await expect(seedShop(databases, options)).rejects.toThrow('must be an integer')
  })
})

test('simulated sellers make every kind of change, and do not change products 1 to 100', async () => {
  await reseed()
  // These share a seller and a coupon with the busiest of the other products.
  await sql('update product set seller_no = 1 where product_no between 101 and 150')
  await sql('insert into product_coupon select n, 1 from generate_series(101, 150) n')
  const before = await buildCards(createKeyRange(1, 100))
  const effectiveStatements = new Set()
  const recordingSql = async (text, values) => {
    const { rows, affectedRows } = await db.query(text, values)
    if (affectedRows && values) effectiveStatements.add(text)
    return rows
  }
  const controller = new AbortController()
  let state = 1
  let sleptMs = 0
  await simulateSellers(
    { catalog: recordingSql, community: recordingSql },
    {
      random() {
        state = (state * 48_271) % 2_147_483_647
        return state / 2_147_483_647
      },
      async sleep(ms) {
        sleptMs += ms
        if (sleptMs > 20_000) controller.abort()
      },
      signal: controller.signal,
      changesPerSecond: 100,
    },
  )
  expect(effectiveStatements.size).toBe(6)
  expect(await buildCards(createKeyRange(1, 100))).toEqual(before)
})
