import { afterAll, beforeAll, expect, test } from 'vitest'
import { postgres, view } from '../../../actors/index.ts'
import { compileViews } from '../../../actors/view/config.ts'
import { readCatalog } from '../../../runtime/adapters/postgres/catalog/catalog-snapshot.ts'
import { detectTableEvents } from '../../../runtime/adapters/postgres/catalog/ddl-detection.ts'
import { PostgresPool } from '../../../runtime/adapters/postgres/connection/pool.ts'
import { PostgresDatabase } from '../../../runtime/adapters/postgres/database.ts'
import { connectPostgres } from '../../support/cluster/replication.ts'
import { createDatabase } from '../../support/cluster/servers.ts'
import { waitUntil } from '../../support/wait-until.ts'

let pool
let database
let client

beforeAll(async () => {
  const url = await createDatabase()
  pool = new PostgresPool(url)
  database = new PostgresDatabase(pool)
  client = await connectPostgres(url)
})
afterAll(() => Promise.all([pool?.close(), client?.end()]))

/** Runs each script in order on a new partitioned table, and returns the causes of the losses that are detected. */
async function detectGapsAfter(...scripts) {
  await client.query(`drop table if exists price, low, high, loose;
    create table price (id int, won int, note text default '') partition by range (id);
    create table low partition of price for values from (0) to (10);
    insert into price values (1, 10); alter table price add tax int default 1`)
  const gaps = []
  let stored = {}
  for (const script of ['', ...scripts]) {
    await client.query(script)
    const catalog = await readCatalog(database.sql, '', ['price'])
    const { layout, columnTypes, events } = await detectTableEvents(database.sql, catalog, {
      ...stored,
      capturesTruncates: true,
    })
    gaps.push(...events.filter(({ isLoss }) => isLoss).map(({ cause }) => cause))
    stored = { storedLayout: layout, storedColumnTypes: columnTypes }
  }
  return gaps
}

const ATTACH = 'alter table price attach partition high for values from (10) to (20)'
const INSERT_ROW = 'insert into high values (10, 10)'

test.each([
  [
    'a new partition, filled at once',
    `create table high partition of price for values from (10) to (20); ${INSERT_ROW}`,
  ],
  ['an empty table that is attached', `create table high (like price); ${ATTACH}`, INSERT_ROW],
  ['VACUUM FULL', 'vacuum full price', 'vacuum full low'],
  ['a new column that rewrites the table', 'alter table price add luck float default random()'],
  [
    'a column changed in place',
    'alter table price alter note type varchar, alter won set not null',
    'vacuum full price',
  ],
  ['a widened column', 'alter table price alter won type bigint, alter tax set default 2'],
  [
    'a wider column that takes the name of another',
    'alter table price add wide bigint',
    'alter table price drop won; alter table price rename wide to won',
  ],
  ['a renamed partition', 'alter table low rename to loose'],
  ['a dropped column', 'alter table price drop note'],
])('%s is not a gap', async (_, ...scripts) => {
  expect(await detectGapsAfter(...scripts)).toEqual([])
})

test('VACUUM FULL is not a gap when it fills in the default of an added column', async () => {
  await client.query(
    'create table plain (id int); insert into plain values (1); alter table plain add n int default 1',
  )
  const comparePlainLayout = async (storedLayout?) =>
    detectTableEvents(database.sql, await readCatalog(database.sql, '', ['plain']), {
      storedLayout,
      capturesTruncates: true,
    })
  const { layout } = await comparePlainLayout()
  await client.query('vacuum full plain')
  expect(await comparePlainLayout(layout)).toMatchObject({
    layout: expect.not.stringContaining(layout),
    events: [],
  })
})

test.each([
  ['high was attached', `create table high (like price); ${INSERT_ROW}; ${ATTACH}`],
  ['high was attached', `create table high (like price); ${INSERT_ROW}`, ATTACH],
  [
    'high was attached',
    `create table high (like price) partition by range (id); create table loose partition of high default; ${INSERT_ROW}`,
    ATTACH,
  ],
  ['low was detached', 'alter table price detach partition low'],
  ['low was detached or dropped', 'drop table low'],
  [
    'low was detached',
    'alter table price detach partition low; delete from low; alter table price attach partition low default',
  ],
  ['price.won was rewritten', 'alter table price alter won type int using won * 2'],
  ['price.tax was rewritten', 'alter table price alter tax type int using tax * 2'],
  ['price.won was replaced', 'alter table price drop won', 'alter table price rename tax to won'],
])('a gap is detected when %s', async (cause, ...scripts) => {
  expect(await detectGapsAfter(...scripts)).toEqual([expect.stringContaining(cause)])
})

test.each([
  ['a TRUNCATE', 'truncate rank; insert into rank values (1, 2)'],
  ['a rewriting ALTER', 'alter table rank alter place type bigint using 2'],
  ['a swap', 'drop table rank; create table rank as select 1 as id, 2 as place'],
])('a table with no route is not seen as empty by a read that overlaps %s', async (_, change) => {
  await client.query('drop table if exists rank; create table rank as select 1 as id, 1 as place')
  const main = postgres('main')
  const ranked = view('item', { version: 1 })
    .root('core', main, {
      load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select('id as key'),
      dirty: (on) => [on('item').key('id')],
    })
    .one('rank', main, {
      load: (db, keys) =>
        db
          .selectFrom('rank')
          .where('id', 'in', keys)
          .select((eb) => ['id as key', eb.cast('place', 'integer').as('place')]),
      dirty: () => [],
      refresh: '0 0 * * *',
    })
    .output('items', { fields: ['rank'] })
  const [item] = compileViews({ views: [ranked] })

  await client.query(`begin; ${change}`)
  const read = database.readSections(item, [{ section: item.sections[1], keys: ['1'] }])
  const blockedQuery =
    "select from pg_stat_activity where datname = current_database() and wait_event = 'relation'"
  await waitUntil(async () => expect(await database.sql(blockedQuery)).toHaveLength(1))
  await client.query('commit')
  expect((await read).rows).toEqual([[{ key: 1, place: 2 }]])
})
