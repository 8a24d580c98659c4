import { sql as sqlTemplate } from 'kysely'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { debezium, postgres, view } from '../../../actors/index.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const SCHEMA_SQL = `
  create type state as enum ('new', 'used');
  create type finish as enum ('matte', 'gloss');
  create type grade as enum ('low', 'high');
  create domain finishes as finish[];
  create type coating as (layers finishes);
  create table item (id bigint primary key, name varchar(10), state state, coating coating, unread int);
  create collation ordering (provider = icu, locale = 'en');
  create table price (id bigint primary key, amount int);
  create table spec (id bigint primary key, weight int, depth int);
  create table discount (id bigint primary key, amount int);
  create view net_price as select id, amount from price;
  create view offer as select id, amount from net_price;
  create function get_spec(bigint) returns jsonb stable language sql
    as 'select to_jsonb(spec) from spec where id = $1';
  create function get_rate() returns int immutable language plpgsql as 'begin return 10; end';
  create function get_tax() returns int immutable language plpgsql as 'begin return get_rate(); end';
  create function add_pair(int, int) returns int immutable language sql as 'select $1 + $2';
  create operator #+# (function = add_pair, leftarg = int, rightarg = int);
  create function step(int, int) returns int immutable language sql as 'select $1 + $2';
  create aggregate total(int) (sfunc = step, stype = int, initcond = 0);
  insert into item values (1, 'kettle', 'new', row('{matte}'), 1);
  insert into price values (1, 100);
  insert into spec values (1, 5, 6)`

function createViews(source) {
  const select = (table, expression) => ({
    load: (db, keys) =>
      db
        .selectFrom(table)
        .where('id', 'in', keys)
        .select(['id as key', sqlTemplate.raw(expression).as('value')]),
    dirty: (on) => [on(table === 'offer' ? 'price' : table).key('id')],
  })
  const item = view('item', { version: 1 })
    .root('core', source, select('item', 'name'))
    .one('state', source, select('item', 'state'))
    .one('coating', source, select('item', 'to_jsonb(coating)'))
    .one('offer', source, select('offer', 'amount'))
    .one('tax', source, select('price', 'get_tax()'))
    .one('sum', source, select('price', '1 #+# 2'))
    .one('total', source, select('price', '(select total(n) from generate_series(1, 3) n)'))
    .one('grade', source, select('price', "'low'::grade < 'high'"))
    .one('order', source, select('price', "'a10' < 'a9' collate ordering"))
    .one('spec', source, select('spec', 'get_spec(id)'))
    .output('items', {
      fields: ['core', 'state', 'coating', 'offer', 'tax', 'sum', 'total', 'grade', 'order', 'spec'],
    })
  const label = view('label', { version: 1 })
    .root('core', source, select('item', 'name'))
    .one('price', source, select('price', 'to_jsonb(price)'))
    .output('labels', { fields: ['core', 'price'] })
  return [item, label]
}

function createHarness(sourceOptions = {}) {
  let cluster
  let thor
  let router
  const sql = (text) => cluster.sql.main(text)
  const listSweeps = async () => (await thor.get('/ops/sweeps')).body.sweeps
  const waitUntilIdle = () =>
    waitUntil(async () => expect((await listSweeps()).filter(({ state }) => state === 'running')).toEqual([]))
  const readRequests = () => cluster.db.collection('_thor.sweeps').find({ lane: 'backfill' }).toArray()
  const waitForValue = (section, value) =>
    waitUntil(async () => expect((await thor.get('/v1/items/1')).body[section]).toEqual({ value }))

  beforeAll(async () => {
    cluster = await createCluster({ views: createViews(postgres('main', sourceOptions)) })
    await sql(SCHEMA_SQL)
    // A separate router shares no connection with the host, and so none of its prepared statements.
    router = await cluster.start({ roles: ['router'] })
    thor = await cluster.start({ roles: ['host', 'worker', 'api'] })
    await thor.waitUntilReady()
  })
  afterAll(() => cluster?.close())

  return {
    sql,
    getAlarms: () => cluster.getLostChangeAlarms(),
    getFailures: async () => JSON.stringify((await router.get('/ops/health')).body),
    async restartAround(script) {
      await router.stop()
      await sql(script)
      router = await cluster.start({ roles: ['router'] })
    },
    /** Runs `change`, waits until `section` has `value`, and returns the sections that were swept. */
    async findSweptSections(change, section, value) {
      await waitUntilIdle()
      const earlierRequestIds = new Set((await readRequests()).map(({ asked }) => asked))
      await (typeof change === 'string' ? sql(change) : change())
      await waitForValue(section, value)
      return (await readRequests())
        .filter(({ asked }) => !earlierRequestIds.has(asked))
        .flatMap(({ view, sections }) => (sections ?? ['*']).map((name) => `${view}.${name}`))
    },
  }
}

const replaceFunction = (signature, language, body) =>
  `create or replace function ${signature} returns int immutable language ${language} as '${body}'`

describe('with a replication slot', () => {
  const { sql, getAlarms, getFailures, restartAround, findSweptSections } = createHarness()

  test.each([
    ['a renamed enum value', "alter type state rename value 'new' to 'mint'", 'state', 'mint'],
    [
      'a renamed enum value in an array, a domain and a composite type',
      "alter type finish rename value 'matte' to 'satin'",
      'coating',
      { layers: ['satin'] },
    ],
    [
      'a changed composite type',
      'alter type coating rename attribute layers to coats',
      'coating',
      { coats: ['satin'] },
    ],
    [
      'a nested SQL view',
      'create or replace view net_price as select id, amount * 2 as amount from price',
      'offer',
      200,
    ],
    [
      'a function that another calls',
      replaceFunction('get_rate()', 'plpgsql', 'begin return 20; end'),
      'tax',
      20,
    ],
    ["an operator's function", replaceFunction('add_pair(int, int)', 'sql', 'select $1 * $2'), 'sum', 2],
    [
      'an aggregate',
      'create or replace aggregate total(int) (sfunc = step, stype = int, initcond = 1)',
      'total',
      7,
    ],
    [
      'a collation',
      "drop collation ordering; create collation ordering (provider = icu, locale = 'en-u-kn')",
      'order',
      false,
    ],
    [
      'a column added to a table that a function reads whole',
      'alter table spec add height int default 7',
      'spec',
      { id: 1, weight: 5, depth: 6, height: 7 },
    ],
    ['a column dropped from it', 'alter table spec drop depth', 'spec', { id: 1, weight: 5, height: 7 }],
    [
      'a widened column',
      'alter table spec alter weight type numeric(6, 1) using weight + 0.5',
      'spec',
      { id: 1, weight: 5.5, height: 7 },
    ],
  ])('%s sweeps only the section that reads it, with no alarm', async (_, script, section, value) => {
    expect(await findSweptSections(script, section, value)).toEqual([`item.${section}`])
    expect(getAlarms()).toEqual([])
  })

  test('reordered enum values are swept, although prepared statements hold the old value of a literal', async () => {
    // Each rebuild prepares the section's statement on the connection that it uses.
    for (let amount = 9; amount <= 12; amount++)
      await findSweptSections(`update price set amount = ${amount}`, 'offer', amount * 2)
    const script = `alter type grade rename value 'low' to 'swapped';
      alter type grade rename value 'high' to 'low'; alter type grade rename value 'swapped' to 'high'`
    expect(await findSweptSections(script, 'grade', false)).toEqual(['item.grade'])
  })

  test('DDL that changes no result sweeps nothing', async () => {
    const script = `alter type state add value 'broken' before 'used';
      ${replaceFunction('get_rate()', 'plpgsql', 'begin return 20; end')};
      drop view offer; create view offer as select id, amount from net_price;
      alter table item alter name type varchar(20), add note text;
      alter table price add note text;
      ${replaceFunction('add_pair(int, int)', 'sql', 'select 9')}`
    // The last statement shows when the catalog has been compared.
    expect(await findSweptSections(script, 'sum', 9)).toEqual(['item.sum'])
    expect(getAlarms()).toEqual([])
  })

  test('a rewrite of a column that no section reads sweeps nothing', async () => {
    const script = `alter table item alter unread type int using 2;
      ${replaceFunction('add_pair(int, int)', 'sql', 'select 8')}`
    expect(await findSweptSections(script, 'sum', 8)).toEqual(['item.sum'])
    expect(getAlarms()).toEqual([])
  })

  test('a change while the router is stopped is swept when it starts', async () => {
    const change = () => restartAround("alter type state rename value 'mint' to 'boxed'")
    expect(await findSweptSections(change, 'state', 'boxed')).toEqual(['item.state'])
  })

  test('an enum that is replaced by one of the same name is swept, with no alarm', async () => {
    const script = `create type new_state as enum ('BOXED');
      alter table item alter state type new_state using upper(state::text)::new_state;
      drop type state; alter type new_state rename to state`
    expect(await findSweptSections(script, 'state', 'BOXED')).toEqual(['item.state'])
    expect(getAlarms()).toEqual([])
  })

  test('an SQL view that starts to read an unwatched table is reported until that is fixed', async () => {
    await sql(`create or replace view net_price as
      select id, price.amount - coalesce(discount.amount, 0) as amount from price left join discount using (id)`)
    await waitUntil(async () =>
      expect(await getFailures()).toMatch(/item.offer reads discount, and no route/),
    )
    await findSweptSections(
      'create or replace view net_price as select id, -amount as amount from price',
      'offer',
      -12,
    )
    await waitUntil(async () => expect(await getFailures()).not.toMatch(/discount/))
  })

  test.each([
    [
      'a rewritten column',
      'alter table spec alter height type int using 8',
      { id: 1, weight: 5.5, height: 8 },
    ],
    [
      'a truncated table',
      'truncate spec; insert into spec values (1, 1, 1)',
      { id: 1, weight: 1, height: 1 },
    ],
    [
      'a replaced table',
      'drop table spec; create table spec (id bigint primary key); insert into spec values (1)',
      { id: 1 },
    ],
  ])('%s raises the alarm, and sweeps only the section that reads it', async (_, script, value) => {
    const alarmCount = getAlarms().length
    const change = async () => {
      await sql(script)
      await waitUntil(() => expect(getAlarms()).toHaveLength(alarmCount + 1))
    }
    expect(await findSweptSections(change, 'spec', value)).toEqual(['item.spec'])
  })
})

describe('with change topics', () => {
  const { sql, getAlarms, findSweptSections } = createHarness({
    changes: debezium({ topicPrefix: 'absent' }),
  })

  test.each([
    ['a renamed enum value', "alter type state rename value 'new' to 'mint'", 'state', 'mint'],
    [
      'a widened column',
      'alter table spec alter weight type bigint using weight + 1',
      'spec',
      { id: 1, weight: 6, depth: 6 },
    ],
    [
      'VACUUM FULL, which may hide a truncate,',
      async () => {
        await sql('update spec set depth = 7')
        await sql('vacuum full spec')
      },
      'spec',
      { id: 1, weight: 6, depth: 7 },
    ],
  ])('%s sweeps only the section that reads it, with no alarm', async (_, change, section, value) => {
    expect(await findSweptSections(change, section, value)).toEqual([`item.${section}`])
    expect(getAlarms()).toEqual([])
  })
})
