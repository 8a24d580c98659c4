import * as fc from 'fast-check'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { END_OF_TIME_MS } from '../../actors/view/clock.ts'
import { PostgresPool } from '../../runtime/adapters/postgres/connection/pool.ts'
import { PostgresDatabase } from '../../runtime/adapters/postgres/database.ts'
import { createDatabase } from '../support/cluster/servers.ts'

/** A literal of each type. The expected value is its text as PostgreSQL prints it, unless a second item gives it. */
const SAMPLES = {
  bool: ['t', true],
  bytea: ['\\x005c22', Buffer.of(0, 0x5c, 0x22)],
  int2: ['-32768', -32768],
  int4: ['2147483647', 2147483647],
  int8: ['-9223372036854775808', -(2n ** 63n)],
  oid: ['4294967295', 4294967295],
  float4: ['-0', -0],
  float8: ['5e-324', 5e-324],
  json: ['{"a": ["\\\\\\"", null]}', { a: ['\\"', null] }],
  jsonb: ['[1e30, "NULL"]', [`1${'0'.repeat(30)}`, 'NULL']],
  timestamp: ['0099-12-31 23:59:59.9999', new Date('0099-12-31T23:59:59.999Z')],
  timestamptz: ['0001-02-29 09:00+09 BC', new Date('0000-02-29T00:00:00Z')],
  ...Object.fromEntries(
    [
      ['char name text bpchar varchar refcursor', 'NULL'],
      ['xml', '<a b="{1,2};\\"/>'],
      ['int2vector oidvector', '1 2'],
      ['xid cid xid8 money bit varbit', '1'],
      ['numeric', '-0.10'],
      ['tid point', '(1,2)'],
      ['lseg path box polygon line', '((0,0),(1,1))'],
      ['circle', '<(0,0),1>'],
      ['macaddr macaddr8', '08:00:2b:01:02:03'],
      ['inet cidr', '::1'],
      ['aclitem', 'postgres=r/postgres'],
      ['date', '0001-02-29 BC'],
      ['time timetz', '24:00'],
      ['interval', '-1 year 2 days 0.5 seconds'],
      ['uuid', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'],
      ['pg_lsn', '1/2'],
      ['tsvector tsquery', 'a'],
      ['jsonpath', '$."a b"[1, 2]'],
      ['txid_snapshot pg_snapshot', '10:20:10,14'],
      ['int4range int8range numrange', '[1,3)'],
      ['tsrange tstzrange daterange', '[2024-02-29,)'],
      ['int4multirange int8multirange nummultirange', '{[1,3),[5,7)}'],
      ['tsmultirange tstzmultirange datemultirange', '{[2024-02-29,)}'],
      ['regproc regprocedure regoper regoperator regcollation regtype regrole', '1'],
      ['regclass', 'pg_type'],
      ['regnamespace regconfig regdictionary', '1'],
    ].flatMap(([types, literal]) => types.split(' ').map((type) => [type, [literal]])),
  ),
}

let pool
let sql
beforeAll(async () => {
  pool = new PostgresPool(await createDatabase())
  sql = new PostgresDatabase(pool).sql
})
afterAll(() => pool?.close())

test('every built-in type that accepts input has a sample', async () => {
  const types = await sql(`select typname from pg_type
    where typnamespace = 'pg_catalog'::regnamespace and typtype in ('b', 'r', 'm') and typarray <> 0
      and typname <> 'gtsvector'`)
  expect(types.map(({ typname }) => typname).filter((name) => !SAMPLES[name])).toEqual([])
})

test.each(Object.keys(SAMPLES))('%s is decoded alike alone, in arrays and through domains', async (name) => {
  const [literal, ...decoded] = SAMPLES[name]
  const type = `pg_catalog."${name}"`
  await sql(`create domain one_${name} as ${type}`)
  await sql(`create domain many_${name} as one_${name}[]`)
  const [{ text, ...row }] = await sql(
    `select format('%s', v) as text, v as plain, v::one_${name} as domain, '{}'::${type}[] as empty,
       array[v::one_${name}, null::one_${name}] as list,
       array_fill(v, '{2,2}', '{-1,0}') as matrix,
       array[pair, null::many_${name}] as nested
     from (select $1::text::${type} as v) as sample, lateral (select array[v, v]::many_${name} as pair) as pairs`,
    [literal],
  )
  const [value = text] = decoded
  expect(row).toMatchObject({ plain: value, domain: value, empty: [], list: [value, null] })
  expect(row).toMatchObject({ matrix: Array(2).fill([value, value]), nested: [[value, value], null] })
})

test('timestamps equal the milliseconds that PostgreSQL computes, in any time zone', async () => {
  const createRange = (min, max) => fc.integer({ min, max })
  const year = fc.oneof(createRange(-4712, 294_275), createRange(-101, 101), createRange(275_759, 275_761))
  const dayOfYear = fc.oneof(createRange(0, 364), createRange(58, 60))
  const microseconds = fc.oneof(
    createRange(0, 86_400e6 - 1),
    createRange(0, 86_400e3 - 1).map((ms) => ms * 1000),
  )
  const database = new PostgresDatabase(pool)
  const property = fc.asyncProperty(
    fc.array(fc.tuple(year.filter(Boolean), dayOfYear, microseconds), { minLength: 300, maxLength: 300 }),
    fc.constantFrom('UTC', 'Asia/Kathmandu', 'America/St_Johns'),
    async (samples, timeZone) => {
      const rows = await database.executeAndRollBack([
        `set local timezone = '${timeZone}'`,
        `select day + time as plain, (day + time) at time zone 'UTC' as zoned,
           (day - date '1970-01-01') * 86400000::bigint + microseconds / 1000 as ms
         from (values ${samples.map((sample) => `(${sample})`)}) as sample (year, days, microseconds),
           lateral (select make_date(year, 1, 1) + days, (microseconds || ' us')::interval) as parts (day, time)`,
      ])
      for (const { plain, zoned, ms } of rows)
        expect([plain, zoned]).toEqual(Array(2).fill(new Date(Math.min(Number(ms), END_OF_TIME_MS))))
    },
  )
  await fc.assert(property, { seed: 1, numRuns: 30, endOnFailure: true })
})
