import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { postgres, sql, view } from '../../actors/index.ts'
import { compileViews } from '../../actors/view/config.ts'
import { parseQuery } from '../../runtime/adapters/postgres/checks/parsed-query.ts'
import { PostgresPool } from '../../runtime/adapters/postgres/connection/pool.ts'
import { PostgresDatabase } from '../../runtime/adapters/postgres/database.ts'
import { EmbeddedPostgres } from '../../runtime/adapters/postgres/pglite/embedded-postgres.ts'
import { createDatabase } from '../support/cluster/servers.ts'

const UUID = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'
const SCHEMA = [
  'create schema shop',
  "create type mood as enum ('glad')",
  `create table item (id int primary key, slug varchar(9), code char(3), ref uuid, amount numeric, mood mood,
     secret bytea, "odd "" $1" text, tags text[])`,
  'create table shop."Part" (id int primary key, item_id int, name text)',
  `insert into item values (1, 'a', 'abc', '${UUID}', 1, 'glad', '\\x00ff', 'x', '{a}'), (2, 'b', 'abd', null, 2, null, null, null, null)`,
  `insert into shop."Part" values (7, 1, 'bolt'), (8, 1, 'nut')`,
  'create function list_parts(int) returns setof shop."Part" stable language sql as $$select * from shop."Part" where item_id = $1$$',
]
const KEYS = { integer: ['1', '2'], text: ['a', 'b'], uuid: [UUID] }

/** Each case is [title, query, key type]. */
// biome-ignore format: one case per line
const CASES = [
  ['a star', (keys) => sql`select *, id as key from item where id in ${keys} order by id desc`],
  ['a varchar key', (keys) => sql`select slug as key, item.* from item where slug in ${keys} order by id`, 'text'],
  ['a uuid key', (keys) => sql`select ref as key, * from item where ref in ${keys}`, 'uuid'],
  ['a numeric key', (keys) => sql`select id as key, * from item where amount in ${keys} order by id`],
  ['a batch that is used twice', (keys) => sql`select id as key, * from item where id in ${keys} union select id, * from item where id in ${keys} order by 1`],
  ['parameters of many types', (keys) => sql`select id as key, *, ${'5'}::int + 1 as six, ${'text'} as plain, '$1' as quoted from item where id in ${keys}
    and code = ${'abc'} and mood = ${'glad'} and secret = ${Buffer.of(0, 255)} and tags && ${['a']} and slug like ${'a%'} limit ${5}`],
  ['grouping by the primary key', (keys) => sql`select item.id as key, item.*, count(p) from item left join shop."Part" p on item_id = item.id where item.id in ${keys} group by item.id order by 1`],
  ['a CTE and a TABLE command', (keys) => sql`with p as (table shop."Part") select item_id as key, to_json(p) from p where item_id in ${keys} order by id`],
  ['a function in `from`', (keys) => sql`select item.id as key, p.* from item, list_parts(id) p where item.id in ${keys} order by p.id`],
  ['duplicate names in a JSON helper', (keys) => sql`select id as key, (select coalesce(json_agg(agg), '[]') from (
    select * from item i join shop."Part" p on item_id = i.id where i.id = item.id order by p.id) as agg) as list from item where id in ${keys} order by id`],
  ['duplicate names in a subquery', (keys) => sql`select id as key, (select json_agg(pair) from (
    select * from item i join shop."Part" p on item_id = i.id where i.id = item.id order by p.id) pair) as list from item where id in ${keys} order by id`],
  ['duplicate names in a CTE', (keys) => sql`with pair as (select * from item join shop."Part" p on item_id = item.id)
    select item_id as key, to_jsonb(pair) from pair where item_id in ${keys} order by name`],
  ['duplicate names in a nested JSON helper', (keys) => sql`select id as key, (select json_agg(agg) from (select (select json_agg(agg) from (
    select * from item i join shop."Part" p on item_id = i.id order by p.id) as agg) as pairs) as agg) as list from item where id in ${keys} order by id`],
  ['column aliases that look generated', (keys) => sql`select id as key, to_json(pair) from (select id, item_id from shop."Part") pair (id, id_1), (select * from item) i (item) where id_1 in ${keys} order by id, item`],
  ['functions with and without column aliases', (keys) => sql`select id as key, *, (select max(tag) from unnest(tags) tag), length(slug)::bigint
    from item, unnest(tags) with ordinality as t (label, number), unnest(tags) tag where id in ${keys}`],
  ['whole rows of an outer join', (keys) => sql`select item.id as key, to_jsonb(item), row_to_json("Part") from item left join shop."Part" on item_id = item.id where item.id in ${keys} order by item.id, name`],
  ['aggregated whole rows', (keys) => sql`select item.id as key, jsonb_agg(p order by p.id desc) from item left join shop."Part" p on item_id = item.id where item.id in ${keys} group by 1 order by 1`],
]

function compileView(load, key = 'integer') {
  const builder = view('item', { version: 1, key })
    .root('row', postgres('main'), { load: (_, keys) => load(keys), dirty: (on) => [on('item').key('id')] })
    .output('items', { fields: ['row'] })
  return compileViews({ views: [builder] })[0]
}

// The expansion reads SQL as PostgreSQL prints it, which changes between major versions. PGlite has the newest.
describe.each([
  ['PostgreSQL', async () => new PostgresPool(await createDatabase())],
  ['PGlite', () => EmbeddedPostgres.start()],
])('on %s', (_, connect) => {
  let connection
  let database
  beforeAll(async () => {
    connection = await connect()
    database = new PostgresDatabase(connection)
    for (const statement of SCHEMA) await database.sql(statement)
  })
  afterAll(() => connection?.close())

  const alterTables = async (action) => {
    for (const table of ['item', 'shop."Part"']) await database.sql(`alter table ${table} ${action}`)
  }

  test.each(CASES)(
    'with %s, the expansion returns the same rows after a column is added',
    async (_, load, key) => {
      const itemView = compileView(load, key)
      const { root: section, keyType } = itemView
      const readRows = async () =>
        (await database.readSections(itemView, [{ section, keys: KEYS[keyType] }])).rows[0]
      const expectedRows = await readRows()
      expect(expectedRows).not.toEqual([])

      database.wildcards.useExpansion(section, await database.wildcards.expand(itemView, section))
      await alterTables("add column added text default 'new'")
      const rows = await readRows().finally(() => alterTables('drop column added'))
      expect(rows).toEqual(expectedRows)
      expect(rows.map(Object.keys)).toEqual(expectedRows.map(Object.keys))
    },
  )

  test('a query that names its columns is left as it is', async () => {
    const itemView = compileView(
      (keys) => sql`select id as key, count(*) * 2, to_json(slug) from item where id in ${keys} group by id`,
    )
    expect(await database.wildcards.expand(itemView, itemView.root)).toBeUndefined()
  })

  test('`exists (select *)` is left as it is, so that a column can be dropped', async () => {
    const itemView = compileView(
      (keys) => sql`select id as key, exists (select * from shop."Part") from item where id in ${keys}`,
    )
    expect(await database.wildcards.expand(itemView, itemView.root)).toBeUndefined()
  })

  /** Returns the rows of the expansion of `load` after `migration`, which changes a new table `offer`. */
  async function readAfterMigration(load, migration) {
    for (const statement of [
      'drop table if exists offer cascade',
      'create table offer (id int, note text, price int, fallback bigint)',
      "insert into offer values (1, 'a', 10, 20)",
      "create function list_offers() returns setof offer language sql as 'select * from offer'",
    ])
      await database.sql(statement)
    const itemView = compileView(load)
    const { root: section } = itemView
    database.wildcards.useExpansion(section, await database.wildcards.expand(itemView, section))
    await database.sql(`alter table offer ${migration}`)
    return (await database.readSections(itemView, [{ section, keys: ['1'] }])).rows[0]
  }

  test('a cast that PostgreSQL inferred does not round a column that becomes a numeric', async () => {
    const rows = await readAfterMigration(
      (keys) => sql`select id as key, coalesce(price, fallback) as best, * from offer where id in ${keys}`,
      'alter price type numeric using 10.5',
    )
    expect(rows).toMatchObject([{ best: '10.5' }])
  })

  test("a function's columns keep their names after another is dropped", async () => {
    const rows = await readAfterMigration(
      (keys) =>
        sql`select id as key, item.*, price from item join list_offers() o using (id) where id in ${keys}`,
      'drop note, add added int default 7',
    )
    expect(rows).toMatchObject([{ price: 10 }])
  })

  test('a recorded expansion can neither write nor run a second statement', async () => {
    const itemView = compileView((keys) => sql`select id as key, * from item where id in ${keys}`)
    const { root: section } = itemView
    for (const fragments of [
      ['select id as key from item where id ', '; commit; delete from item'],
      ['delete from item where id ', ' returning id as key'],
    ]) {
      database.wildcards.useExpansion(section, fragments)
      const query = await database.getEffectiveQuery(itemView, section)
      await expect(parseQuery(database, query, 'bigint')).rejects.toThrow()
      await expect(database.readSections(itemView, [{ section, keys: ['1'] }])).rejects.toThrow()
      expect(await database.sql('select from item')).toHaveLength(2)
    }
  })
})
