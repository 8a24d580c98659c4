import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { postgres, view } from '../../../actors/index.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const main = postgres('main')

/** Each case is [column type, SQL expression, expected value in the display API's response]. */
const TYPE_CASES = [
  ['boolean', 'true', true],
  ['integer', '-2147483648', -2147483648],
  ['bigint', '9007199254740991', 9007199254740991],
  ['bigint', '-9223372036854775808', '-9223372036854775808'],
  ['numeric', '12345678901234567890.10', '12345678901234567890.10'],
  ['numeric', "'NaN'", 'NaN'],
  ['float8', '0.1::float8 + 0.2', 0.30000000000000004],
  ['float8', "'NaN'", 'NaN'],
  ['float4', "'-Infinity'", '-Infinity'],
  ['date', "'2024-02-29'", '2024-02-29'],
  ['date', "'infinity'", 'infinity'],
  ['time', "'23:59:59.123456'", '23:59:59.123456'],
  ['timestamp', "'2024-03-10 02:30:00'", '2024-03-10T02:30:00.000Z'],
  ['timestamp', "'-infinity'", '-infinity'],
  ['timestamptz', "'2024-01-01 00:00:00.123456+09'", '2023-12-31T15:00:00.123Z'],
  ['timestamptz', "'infinity'", 'infinity'],
  ['timestamp', "'0001-02-29 BC'", '0000-02-29T00:00:00.000Z'],
  ['timestamptz', "'0001-02-29 12:00+00 BC'", '0000-02-29T12:00:00.000Z'],
  ['box[]', "'{(1,1),(0,0);NULL;(3,3),(2,2)}'", ['(1,1),(0,0)', null, '(3,3),(2,2)']],
  ['interval', "'1 day 2 hours'", 'P1DT2H'],
  ['bytea', "'\\x00ff'", 'AP8='],
  ['uuid', "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'],
  ['mood', "'glad'", 'glad'],
  ['amount', '9007199254740993', '9007199254740993'],
  [
    'bigint[]',
    "'{{1,NULL},{3,9007199254740993}}'",
    [
      [1, null],
      [3, '9007199254740993'],
    ],
  ],
  ['text[]', `array['NULL', null, 'a,"b}', '']`, ['NULL', null, 'a,"b}', '']],
  [
    'jsonb',
    `'[9007199254740993, 0.1, 0.12345678901234567890]'`,
    ['9007199254740993', 0.1, '0.12345678901234567890'],
  ],
]

const createAllColumnsSection = (table, watchedColumns = undefined) => ({
  load: (db, keys) => db.selectFrom(table).where('id', 'in', keys).selectAll().select('id as key'),
  dirty: (on) => [on(table, watchedColumns).key('id')],
})

const views = [
  view('sample', { version: 1 })
    .root('row', main, createAllColumnsSection('sample'))
    .output('samples', { fields: ['row'] }),
  view('page', { version: 1, key: 'text' })
    .root('row', main, createAllColumnsSection('page', ['title', 'data']))
    .output('pages', { fields: ['row'] }),
  view('good', { version: 1 })
    .root('row', main, createAllColumnsSection('good'))
    .many('parts', main, {
      load: (db, keys) =>
        db.selectFrom('part').where('good_id', 'in', keys).select(['good_id as key', 'id']).orderBy('id'),
      dirty: (on) => [on('part').key('good_id')],
    })
    .output('goods', { fields: ['row', 'parts'] }),
]

let cluster
let thor
let sql

beforeAll(async () => {
  cluster = await createCluster({ views })
  sql = cluster.sql.main
  const databaseName = new URL(cluster.urls.main).pathname.slice(1)
  await sql(`
    create type mood as enum ('glad');
    create domain amount as bigint;
    create table sample (id int primary key, ${TYPE_CASES.map(([type], index) => `c${index} ${type}`)});
    insert into sample values (1, ${TYPE_CASES.map(([, value]) => value)});
    create table page (id text primary key, title text, data json);
    alter table page replica identity full;
    create table good (id bigint primary key, price numeric(12, 2), released date, description text);
    create table part (id bigint, good_id bigint, primary key (good_id, id));
    alter database ${databaseName} set timezone = 'Asia/Seoul';
    alter database ${databaseName} set datestyle = 'German';
    alter database ${databaseName} set extra_float_digits = 0;
    alter database ${databaseName} set bytea_output = 'escape'`)
  vi.stubEnv('TZ', 'UTC')
  thor = await cluster.start()
  await thor.waitUntilReady()
})
afterAll(async () => {
  vi.unstubAllEnvs()
  await cluster?.close()
})

const getBody = async (path) => (await thor.get(`/v1/${path}`)).body

test.each(TYPE_CASES.map((typeCase, index) => [...typeCase, index]))(
  '%s %s is served as %j',
  async (_type, _expression, expected, index) => {
    expect((await getBody('samples/1')).row[`c${index}`]).toEqual(expected)
  },
)

test('keys and child ids above 2^53 that differ by one remain distinct', async () => {
  const [lowId, highId] = ['9007199254740992', '9007199254740993']
  await sql(
    `insert into good (id) values (${lowId}), (${highId}); insert into part values (${lowId}, ${highId}), (${highId}, ${lowId})`,
  )
  await waitUntil(async () =>
    expect((await getBody(`goods?keys=${lowId},${highId}`)).items).toMatchObject([
      { key: lowId, row: { id: lowId }, parts: [{ id: highId }] },
      { key: highId, row: { id: highId }, parts: [{ id: lowId }] },
    ]),
  )
})

test('a price change keeps a long description, and the time zone of the process changes nothing', async () => {
  const [{ description }] = await sql(`insert into good
    select 1, 19.90, '2024-01-01', string_agg(md5(n::text), '') from generate_series(1, 3200) n returning description`)
  await waitUntil(async () => expect((await getBody('goods/1')).row?.price).toBe('19.90'))
  const sample = (await getBody('samples/1')).row

  vi.stubEnv('TZ', 'Asia/Seoul')
  expect(new Date(0).getHours()).toBe(9)
  await sql('update sample set id = 2; update good set price = 0.10 where id = 1')
  await waitUntil(async () => {
    expect((await getBody('goods/1')).row).toEqual({
      id: 1,
      price: '0.10',
      released: '2024-01-01',
      description,
    })
    expect((await getBody('samples/2')).row).toEqual({ ...sample, id: 2 })
  })
})

test.each([
  '{"$set":{"a.b":"$name"},"":"<script>alert(1)</script> 🍎"}',
  '{"__proto__":{"polluted":true},"constructor":{"prototype":1}}',
  '{"list":[{"title":"x","$id":7,"$ref":"common.json"},null,1.5],"$ref":"#/a"}',
  '{"$id":"only","$db":"x"}',
  '{"_bsontype":"ObjectId","inner":[{"_bsontype":1,"__proto__":2}]}',
  '{"toBSON":"x","toJSON":"y"}',
  '{"$numberLong":"1","$date":"2020"}',
  '{"\uFEFFkey":"\uFEFFvalue"}',
])('the JSON %s is served as the same text, after an insert and after an update', async (json) => {
  const id = `$${json}`
  for (const [title, statement] of [
    ['$first', 'insert into page values ($1, $2, $3)'],
    ['$second', 'update page set title = $2, data = $3 where id = $1'],
  ]) {
    await sql(statement, [id, title, json])
    const expectedRow = `{"id":${JSON.stringify(id)},"title":"${title}","data":${json}}`
    await waitUntil(async () => {
      expect((await thor.get(`/v1/pages/${encodeURIComponent(id)}`)).text).toContain(`"row":${expectedRow}`)
    }, 20_000)
  }
  expect({}.polluted).toBeUndefined()
})

test('a leading byte-order mark is part of a key, and adding one is a change', async () => {
  await sql("insert into page values ('\uFEFFmarked', 'a'), ('plain', 'a')")
  await waitUntil(async () => expect((await getBody('pages/plain')).row?.title).toBe('a'))
  await sql("update page set title = '\uFEFFa' where id = 'plain'")
  await waitUntil(async () => {
    expect((await getBody('pages/plain')).row.title).toBe('\uFEFFa')
    expect((await getBody('pages/%EF%BB%BFmarked')).row?.id).toBe('\uFEFFmarked')
  })
  await cluster.waitForConvergence()
})
