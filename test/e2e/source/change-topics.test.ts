import { randomUUID } from 'node:crypto'
import pg from 'pg'
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest'
import { debezium, decodeJson, postgres, view } from '../../../actors/index.ts'
import { compileViews } from '../../../actors/view/config.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { createKafkaClient } from '../../support/cluster/kafka-client.ts'
import { intercept } from '../../support/faults/intercept.ts'
import { waitUntil } from '../../support/wait-until.ts'

const prefix = `cdc-${randomUUID()}`
// The test publishes the events itself, so there is no slot.
const catalog = postgres('catalog', { changes: debezium({ topicPrefix: prefix, slot: false }) })
const depot = postgres('depot', {
  changes: {
    topics: [`${prefix}.depot`],
    decode: ({ value }) => decodeJson(value).map(([table, item]) => ({ table, after: { item } })),
  },
})

const createViewBuilder = (extraRoutes) =>
  view('item', { version: 1 }).root('core', catalog, {
    load: (db, keys) => db.selectFrom('item').where('no', 'in', keys).select(['no as key', 'name']),
    dirty: (on) => [on('item', ['name']).key('no'), ...extraRoutes(on)],
  })

const item = createViewBuilder(() => [])
  .many('tags', catalog, {
    load: (db, keys) =>
      db.selectFrom('tag').where('item', 'in', keys).select(['item as key', 'label']).orderBy('id'),
    dirty: (on) => [on('tag').key('item')],
  })
  .one('stock', depot, {
    load: (db, keys) => db.selectFrom('stock').where('item', 'in', keys).select(['item as key', 'units']),
    dirty: (on) => [on('stock').key('item')],
  })
  .output('items', { fields: ['core', 'tags', 'stock'] })

let cluster
let thor
let broker
let client
/** The transactions that the visibility barrier has waited for. */
const awaitedTransactions = new Set()

beforeAll(async () => {
  cluster = await createCluster({ views: [item] })
  await cluster.sql.catalog(`
    create table item (no bigint primary key, name text, added date); insert into item values (1, 'a'), (2, 'b');
    create table tag (id int primary key, item bigint, label text); insert into tag values (1, 1, 'new')`)
  await cluster.sql.depot(
    'create table stock (item bigint primary key, units int); insert into stock values (1, 5)',
  )
})
afterEach(() => client?.end())
afterAll(() => cluster?.close())

const getDocument = async (key) => (await thor.get(`/v1/items/${key}`)).body
const publish = (name, ...values) =>
  broker.publish(
    `${prefix}.${name}`,
    values.map((value) => ({ partition: 0, value: Buffer.from(JSON.stringify(value)) })),
  )
const createEvent = (op, txId, after) => ({ op, source: { schema: 'public', table: 'item', txId }, after })

/** To the visibility barrier, an open transaction is the same as one that is streamed but not yet visible. */
async function beginTransaction(source, statement) {
  client = new pg.Client(cluster.urls[source])
  await client.connect()
  await client.query(`begin; ${statement}`)
  return Number((await client.query('select pg_current_xact_id()::xid as id')).rows[0].id)
}

test('a source that would lose changes is rejected, with the fix', async () => {
  await expect(cluster.start()).rejects.toThrow('ALTER TABLE public.tag REPLICA IDENTITY FULL;')
  await cluster.sql.catalog('alter table tag replica identity full')
  const byDate = createViewBuilder((on) => [
    on('item').via('added', (db, days) =>
      db.selectFrom('tag').where('day', 'in', days).select('item as key'),
    ),
  ]).output('items', { fields: ['core'] })
  await expect(cluster.start({ views: compileViews({ views: [byDate] }) })).rejects.toThrow(
    'item.added is date',
  )
})

test('the first load runs before any topic exists, with no slot and no publication', async () => {
  thor = await cluster.start()
  broker = thor.thor.services.broker
  await thor.waitUntilReady()
  for (const source of [catalog, depot]) {
    intercept(thor.thor.services.getDatabase(source), 'filterInvisibleTransactions', async (filter) => {
      const invisible = await filter()
      for (const id of invisible) awaitedTransactions.add(id)
      return invisible
    })
  }
  expect(await getDocument(1)).toEqual({
    key: '1',
    core: { name: 'a' },
    tags: [{ label: 'new' }],
    stock: { units: 5 },
  })
  expect(cluster.logs.map(({ msg }) => msg)).toContainEqual(expect.stringContaining('No topic of "catalog"'))
  const slotsAndPublications = `select 1 from pg_replication_slots where database = current_database() union select 1 from pg_publication`
  expect(await cluster.sql.catalog(slotsAndPublications)).toEqual([])
  await Promise.all(['public.item', 'depot'].map((name) => broker.ensureTopic(`${prefix}.${name}`, 1)))
})

test('a change waits until its transaction is visible, and a snapshot row does not', async () => {
  await cluster.sql.catalog("update item set name = 'read' where no = 2")
  const id = await beginTransaction('catalog', "update item set name = 'late' where no = 1")
  await publish('public.item', createEvent('r', id, { no: 2 }))
  await waitUntil(async () => expect((await getDocument(2)).core.name).toBe('read'))
  await publish('public.item', createEvent('u', id, { no: 1 }))
  await waitUntil(() => expect(awaitedTransactions).toContain(id))
  await client.query('commit')
  await waitUntil(async () => expect((await getDocument(1)).core.name).toBe('late'))
})

test('a change from a custom decoder that names no transaction waits for all active ones', async () => {
  const id = await beginTransaction('depot', 'update stock set units = 4')
  await publish('depot', [
    ['stock', 1],
    ['unwatched', 2],
  ])
  await waitUntil(() => expect(awaitedTransactions).toContain(id))
  await client.query('commit')
  await waitUntil(async () => expect((await getDocument(1)).stock.units).toBe(4))
})

test('a flattened event is a dead message that says what to change', async () => {
  await publish('public.item', { no: 1, name: 'flat' })
  await waitUntil(async () => {
    const { deadMessages } = (await thor.get('/ops/dead-messages')).body
    expect(deadMessages).toMatchObject([{ cause: expect.stringContaining('ExtractNewRecordState') }])
  })
})

test('a truncate that no message reports is detected and repaired', async () => {
  await cluster.sql.catalog('truncate tag')
  await waitUntil(async () => expect((await getDocument(1)).tags).toEqual([]))
  expect(cluster.logs).toContainEqual(expect.objectContaining({ alarm: 'lost-changes' }))
})

test('a column that is dropped and re-added is detected and repaired', async () => {
  await cluster.sql.catalog("alter table item drop name, add name text default 'swapped'")
  await waitUntil(async () => expect((await getDocument(1)).core.name).toBe('swapped'))
})

test('an insufficient replica identity is reported, and missed changes are repaired once it is restored', async () => {
  await cluster.sql.catalog(
    "alter table tag replica identity default; insert into tag values (2, 2, 'unseen')",
  )
  await waitUntil(() =>
    expect(thor.thor.services.health.getFailures()).toMatchObject([{ part: 'tables of catalog' }]),
  )
  await cluster.sql.catalog('alter table tag replica identity full')
  await waitUntil(async () => expect((await getDocument(2)).tags).toEqual([{ label: 'unseen' }]))
})

test('a compacted change topic raises an alarm that names the fix', async () => {
  const admin = createKafkaClient(cluster.variables.THOR_KAFKA_BROKERS).admin()
  const topics = [
    { topic: `${prefix}.public.tag`, configEntries: [{ name: 'cleanup.policy', value: 'compact' }] },
  ]
  await admin.createTopics({ topics, waitForLeaders: false }).finally(() => admin.disconnect())
  await waitUntil(async () =>
    expect((await thor.get('/ops/health')).text).toMatch(
      /topics of catalog.*tag.*is compacted.*cleanup\.policy/,
    ),
  )
  expect(cluster.logs).toContainEqual(expect.objectContaining({ alarm: 'connector', source: 'catalog' }))
})
