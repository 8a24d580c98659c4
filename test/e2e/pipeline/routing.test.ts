import { afterAll, afterEach, beforeAll, expect, test } from 'vitest'
import { postgres, view } from '../../../actors/index.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { connectPostgres, waitForKeepalives } from '../../support/cluster/replication.ts'
import { Barrier, intercept } from '../../support/faults/intercept.ts'
import { createItemCluster, NOT_FOUND, waitForDisplayedItem } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

let cluster
let sql
let node
/** The requests of all source reads, as `section/key`. */
const reads = []
const signals = []
const afterRead = new Barrier()
const beforePublish = new Barrier()

function wrap(ports, [itemView]) {
  intercept(ports.getDatabase(itemView.root.source), 'readSections', async (read, _, requests) => {
    reads.push(...requests.flatMap(({ section, keys }) => keys.map((key) => `${section.name}/${key}`)))
    const snapshot = await read()
    await afterRead.pass()
    return snapshot
  })
  intercept(ports.broker, 'publish', async (publish, _, messages) => {
    await beforePublish.pass()
    signals.push(...messages.map(({ value }) => JSON.parse(value)))
    return publish()
  })
  return ports
}

beforeAll(async () => {
  cluster = await createItemCluster({ variant: 'options' })
  sql = cluster.sql
  node = await cluster.start({ wrap })
  await node.waitUntilReady()
})
afterEach(() => {
  afterRead.open()
  beforePublish.open()
})
afterAll(() => cluster?.close())

test('a price change reads no other section, and its signal carries no value', async () => {
  reads.length = 0
  await sql('update price set amount = 987654 where item_id = 1')
  await waitForDisplayedItem(node, 1, { price: { amount: 987654 } })
  // Every rebuild also reads the liveness sections.
  expect(reads).toEqual(['core/1', 'price/1', 'seller/1'])
  expect(signals).toEqual([
    { format: 1, view: 'item', sections: ['price'], keys: ['1'], at: expect.any(Number) },
  ])
})

test('an unwatched column sends no signal', async () => {
  signals.length = 0
  await sql("update item set views = views + 1; update item set name = 'renamed' where id = 2")
  await waitForDisplayedItem(node, 2, { name: 'renamed' })
  expect(signals).toMatchObject([{ sections: ['core'], keys: ['2'] }])
})

test('10,000 rapid changes to one item coalesce into few rebuilds, and the last value is stored', async () => {
  reads.length = 0
  await sql(`do $$ begin for n in 1..10000 loop
    set local synchronous_commit = off; update price set amount = n where item_id = 3; commit;
  end loop; end $$`)
  await waitForDisplayedItem(node, 3, { price: { amount: 10_000 } })
  await cluster.waitUntilRouted()
  expect(reads.filter((read) => read === 'price/3').length).toBeLessThan(1000)
})

test('changing the item_id of a child row, to another item or to null, updates each affected item', async () => {
  await sql('insert into option values (1, 4)')
  await waitForDisplayedItem(node, 4, { options: [{ id: 1 }] })
  await sql('update option set item_id = 5')
  await waitForDisplayedItem(node, 4, { options: [] })
  await waitForDisplayedItem(node, 5, { options: [{ id: 1 }] })
  await sql('update option set item_id = null')
  await waitForDisplayedItem(node, 5, { options: [] })
})

test('a changed primary key removes the old document and builds the new one in full', async () => {
  await waitForDisplayedItem(node, 6, { name: 'item 6' })
  await sql('insert into price values (600, 60); insert into option values (2, 600)')
  await sql('update item set id = 600 where id = 6')
  await waitForDisplayedItem(node, 6, NOT_FOUND)
  await waitForDisplayedItem(node, 600, {
    name: 'item 6',
    price: { amount: 60 },
    options: [{ id: 2 }],
    seller: { name: 'seller 2' },
  })
})

test('rows of a partition created after start-up are streamed, including those of the creating transaction', async () => {
  await sql(`create table option_high partition of option for values from (1000) to (2000);
    alter table option_high replica identity full; insert into option values (1000, 7)`)
  await waitForDisplayedItem(node, 7, { options: [{ id: 1000 }] })
  await sql('update option set id = 3 where id = 1000')
  await waitForDisplayedItem(node, 7, { options: [{ id: 3 }] })
})

test("a seller's rename during an item's first rebuild reaches that item", async () => {
  await sql("insert into seller values (3, 'before')")
  await cluster.waitUntilRouted()
  afterRead.close()
  await sql("insert into item values (100, 3, 'new')")
  await afterRead.waitUntilBlocked()
  await sql("update seller set name = 'after' where id = 3")
  await cluster.waitUntilRouted()
  afterRead.open()
  await waitForDisplayedItem(node, 100, { seller: { name: 'after' } })
})

test("a reactivated seller's items are restored, including those added while it was inactive", async () => {
  await sql('update seller set active = false where id = 3')
  await waitForDisplayedItem(node, 100, NOT_FOUND)
  await sql("insert into item values (101, 3, 'added')")
  await sql('update seller set active = true where id = 3')
  await waitForDisplayedItem(node, 100, { name: 'new' })
  await waitForDisplayedItem(node, 101, { name: 'added' })
})

test("a deleted seller's items are found without the seller's row", async () => {
  await sql('delete from seller where id = 3')
  await waitForDisplayedItem(node, 100, NOT_FOUND)
})

test('the slot advances past unwatched writes, but never past an unpublished signal', async () => {
  const unwatchedWriteSql = "insert into unwatched select repeat('x', 100) from generate_series(1, 20000)"
  await sql(unwatchedWriteSql)
  await cluster.waitUntilRouted()

  beforePublish.close()
  await sql('update price set amount = 11 where item_id = 8')
  const lastChange = (
    await sql('update price set amount = 12 where item_id = 8 returning pg_current_wal_insert_lsn() as lsn')
  )[0]
  await sql(unwatchedWriteSql)
  await beforePublish.waitUntilBlocked()
  await waitForKeepalives(sql, cluster.slot)
  expect(await cluster.hasSlotPassed(lastChange.lsn)).toBe(false)

  beforePublish.open()
  await cluster.waitUntilRouted()
  await waitForDisplayedItem(node, 8, { price: { amount: 12 } })
})

test('the preceding changes cause no lost-changes alarm and no drift', async () => {
  await cluster.waitForConvergence()
  expect(cluster.getLostChangeAlarms()).toEqual([])
})

test('a rebuild that overlaps a table rewrite does not see the table empty', async () => {
  const migration = await connectPostgres(cluster.urls.main)
  await migration.query('begin; alter table seller alter id type bigint')
  const highwayResponse = node.post('/ops/highway', { view: 'item', keys: ['9'], wait: true })
  await waitUntil(async () => {
    // Exclude the router's catalog query, which may be blocked too.
    const blockedQuerySql = `select from pg_stat_activity
      where datname = current_database() and wait_event = 'relation' and query not like '%pg_publication%'`
    expect(await sql(blockedQuerySql)).not.toEqual([])
  })
  await migration.query('commit')
  await migration.end()
  await highwayResponse
  expect((await node.get('/v1/items/9')).body).toMatchObject({ seller: { name: 'seller 1' } })
  await waitUntil(() =>
    expect(cluster.logs.map(({ msg }) => msg)).toContainEqual(
      expect.stringMatching(/seller.id was rewritten.*will be rebuilt: item.seller\./),
    ),
  )
  expect(cluster.getLostChangeAlarms()).toEqual([])
})

test("a value that is out of range for a lookup's column blocks no other fan-out", async () => {
  await sql(
    "insert into seller values (3000000000, 'beyond int'); update seller set name = 'renamed' where id = 1",
  )
  await waitForDisplayedItem(node, 9, { seller: { name: 'renamed' } })
  await waitUntil(async () =>
    expect(await node.thor.services.store.records.sweeps.find({ state: 'running' })).toEqual([]),
  )
})

test('tables of one name in two schemas, and a table read twice, are each routed correctly', async () => {
  const main = postgres('main')
  const definePersonSection = (table, column) => ({
    load: (db, keys) =>
      db
        .selectFrom('book')
        .innerJoin(`${table} as person`, 'person.id', `book.${column}`)
        .where('book.id', 'in', keys)
        .select(['book.id as key', 'person.name']),
    dirty: (on) => [
      on('book', [column]).key('id'),
      on(table).via('id', (db, ids) => db.selectFrom('book').where(column, 'in', ids).select('id as key')),
    ],
  })
  const book = view('book', { version: 1 })
    .root('author', main, definePersonSection('person', 'author'))
    .one('editor', main, definePersonSection('person', 'editor'))
    .one('printer', main, definePersonSection('Trade.person', 'printer'))
    .output('books', { fields: ['author', 'editor', 'printer'] })
  const bookCluster = await createCluster({ views: [book] })
  try {
    await bookCluster.sql.main(`create schema "Trade";
      create table person (id int primary key, name text);
      create table "Trade".person (like person including all);
      create table book (id int primary key, author int, editor int, printer int);
      insert into person values (1, 'a'), (2, 'b');
      insert into "Trade".person values (1, 'c'), (2, 'd');
      insert into book values (1, 1, 2, 2), (2, 2, 1, 1)`)
    const bookNode = await bookCluster.start()
    await bookNode.waitUntilReady()
    await bookCluster.sql.main(
      `update person set name = 'A' where id = 1; update "Trade".person set name = 'D' where id = 2`,
    )
    await waitUntil(async () => {
      const books = (await bookNode.get('/v1/books?keys=1,2')).body.items
      expect(books.map(({ author, editor, printer }) => author.name + editor.name + printer.name)).toEqual([
        'AbD',
        'bAc',
      ])
    })
  } finally {
    await bookCluster.close()
  }
})
