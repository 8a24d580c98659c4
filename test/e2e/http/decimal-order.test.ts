import { afterAll, beforeAll, expect, test } from 'vitest'
import { postgres, view } from '../../../actors/index.ts'
import { compileViews } from '../../../actors/view/config.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const main = postgres('main')

const createSection = (column) => ({
  load: (db, keys) => db.selectFrom('offer').where('id', 'in', keys).select(['id as key', column]),
  dirty: (on) => [on('offer', [column]).key('id')],
})

const createOfferView = (version) =>
  view('offer', { version })
    .root('core', main, createSection('shelf'))
    .one('pricing', main, createSection('price'))
    .one('coding', main, createSection('code'))
    .derive('shelf', ['core'], ({ core }) => core.shelf)
    .derive('price', ['pricing'], ({ pricing }) => pricing.price)
    .derive('code', ['coding'], ({ coding }) => coding.code)
    .output('offers', {
      fields: ['shelf', 'price', 'code'],
      indexes: {
        cheapest: { shelf: 'asc', price: 'asc' },
        dearest: { shelf: 'asc', price: 'desc' },
        code: { shelf: 'asc', code: 'asc', price: 'asc' },
      },
      queries: {
        cheapest: { index: 'cheapest', by: { shelf: 'integer' }, fields: ['price'] },
        dearest: { index: 'dearest', by: { shelf: 'integer' } },
        priced: { index: 'cheapest', by: { shelf: 'integer' }, where: { price: '5.99' } },
        codes: { index: 'code', by: { shelf: 'integer' } },
        coded: { index: 'code', by: { shelf: 'integer', code: 'text' } },
      },
      history: { fields: ['price'], lowest: 'price' },
    })

const LONG_DECIMAL = '1234567890123456789012345678901234567890'
const ASCENDING_PRICES = [
  ...[
    null,
    '-Infinity',
    `-${LONG_DECIMAL}.2`,
    `-${LONG_DECIMAL}.1`,
    '-100',
    '-10.5',
    '-10.45',
    '-10',
    '-9.99',
  ],
  ...['-0.001', '0.00', '0.001', '0.01', '5.9', '5.99', '5.99', '10', '10.99', '100.99'],
  ...[`${LONG_DECIMAL}.1`, `${LONG_DECIMAL}.2`, 'Infinity', 'NaN'],
]
const ASCENDING_CODES = [
  '00501',
  '02134',
  '2134',
  '10001',
  '94103',
  '10-things',
  'Infinity',
  'Zebra',
  'apple',
]

let cluster
let thor

/** Returns the values of `field` on the pages from `after` on. */
async function listValues(query, field, after = undefined) {
  const { status, body } = await thor.get(
    `/v1/offers/queries/${query}&limit=2${after ? `&after=${after}` : ''}`,
  )
  expect(status).toBe(200)
  const values = body.items.map((item) => item[field])
  return body.next ? [...values, ...(await listValues(query, field, body.next))] : values
}

beforeAll(async () => {
  cluster = await createCluster({ views: [createOfferView(1)] })
  await cluster.sql.main(`
    create table offer (id serial primary key, shelf int, price numeric, code text);
    alter table offer replica identity full;
    insert into offer (shelf, price) values (3, 5.99), (3, 10.99), (3, 100.99), (3, 20), (3, 7), (4, ${LONG_DECIMAL}.2)`)
  const insertSql = (shelf, column, type) =>
    `insert into offer (shelf, ${column}) select ${shelf}, v from unnest($1::${type}[]) v order by md5(v::text)`
  await cluster.sql.main(insertSql(1, 'price', 'numeric'), [ASCENDING_PRICES])
  await cluster.sql.main(insertSql(2, 'code', 'text'), [ASCENDING_CODES])
  thor = await cluster.start()
  await thor.waitUntilReady()
})
afterAll(() => cluster?.close())

test('a declared index on a numeric sorts by value, in both directions', async () => {
  expect(await listValues('cheapest?shelf=1', 'price')).toEqual(ASCENDING_PRICES)
  expect(await listValues('dearest?shelf=1', 'price')).toEqual(ASCENDING_PRICES.toReversed())
})

test('a query that sorts by a numeric is covered by its index', async () => {
  await cluster.db.command({ profile: 2 })
  await listValues('cheapest?shelf=1', 'price')
  await cluster.db.command({ profile: 0 })
  const filter = { 'command.find': 'offers', 'command.min': { $exists: true } }
  expect(await cluster.db.collection('system.profile').distinct('docsExamined', filter)).toEqual([0])
})

test('postal codes and other text keep their order', async () => {
  expect(await listValues('codes?shelf=2', 'code')).toEqual(ASCENDING_CODES)
})

test('`by` and `where` match the exact string', async () => {
  expect(await listValues('coded?shelf=2&code=02134', 'code')).toEqual(['02134'])
  expect(await listValues('priced?shelf=1', 'price')).toEqual(['5.99', '5.99'])
})

test('a partial rebuild moves the document whose price changed, and no other', async () => {
  await cluster.sql.main("update offer set price = 9 where id = 3; update offer set code = 'a' where id = 2")
  await waitUntil(async () => expect(await listValues('dearest?shelf=3', 'code')).toContain('a'))
  await waitUntil(async () =>
    expect(await listValues('cheapest?shelf=3', 'price')).toEqual(['5.99', '7', '9', '10.99', '20']),
  )
})

test('`lowest` compares decimals exactly', async () => {
  for (const [index, price] of [`${LONG_DECIMAL}.1`, `${LONG_DECIMAL}.3`].entries()) {
    await cluster.sql.main('update offer set price = $1 where id = 6', [price])
    await waitUntil(async () =>
      expect((await thor.get('/v1/offers/6/history')).body.items).toHaveLength(index + 2),
    )
  }
  expect((await thor.get('/v1/offers/6/lowest')).body.lowest.value).toBe(`${LONG_DECIMAL}.1`)
})

test('documents and cursors without sort keys give complete answers during and after an upgrade', async () => {
  const byteOrder = ['10.99', '20', '5.99', '7', '9']
  const offers = cluster.db.collection('offers')
  await thor.stop()
  // What a release without sort keys stored. The upgrade has rebuilt document 4 already.
  await offers.createIndex({ '_thor.live': 1, shelf: 1, price: 1, _id: 1 })
  await offers.updateMany({ _id: { $ne: 4 } }, { $unset: { '_thor.sortKeys': '' } })
  await cluster.db.collection('_thor.loads').updateMany({}, { $unset: { hasSortKeys: '' } })

  const views = compileViews({ views: [createOfferView(2)] })
  thor = await cluster.start({ views, roles: ['api'] })
  expect(await listValues('cheapest?shelf=3', 'price')).toEqual(byteOrder)
  const { next } = (await thor.get('/v1/offers/queries/cheapest?shelf=3&limit=2')).body
  expect(Buffer.from(next, 'base64url').toString()).toBe('["4","20"]')

  await cluster.start({ views, roles: ['router', 'host', 'worker'] })
  await waitUntil(async () =>
    expect(await listValues('cheapest?shelf=3', 'price')).toEqual(['5.99', '7', '9', '10.99', '20']),
  )
  expect(await listValues('cheapest?shelf=3', 'price', next)).toEqual(byteOrder.slice(2))
})
