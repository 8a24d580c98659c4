import { randomUUID } from 'node:crypto'
import { Partitioners } from 'kafkajs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { debezium, postgres, view } from '../../../actors/index.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { createKafkaClient } from '../../support/cluster/kafka-client.ts'
import { scrapeMetrics } from '../../support/cluster/metrics.ts'
import { waitUntil } from '../../support/wait-until.ts'

const topicPrefix = `cdc-${randomUUID()}`
const topic = `${topicPrefix}.public.item`
/** Its unscaled value is "1234" in base64. */
const AMBIGUOUS_KEY = -2658824

// The test publishes the events itself, so there is no slot.
const db = postgres('db', { changes: debezium({ topicPrefix, decimalsAsStrings: true, slot: false }) })
const item = view('item', { version: 1 })
  .root('core', db, {
    load: (db, keys) =>
      db.selectFrom('item').where('no', 'in', keys).select(['no as key', 'name', 'price', 'opens_at']),
    dirty: (on) => [on('item', ['name', 'price', 'opens_at']).key('no')],
  })
  .output('items', { fields: ['core'] })

let cluster
let thor
let producer

beforeAll(async () => {
  cluster = await createCluster({ views: [item] })
  await cluster.sql.db(`
    create table item (no numeric(10,0) primary key, name text, price numeric(30,10), opens_at time);
    alter table item replica identity full;
    insert into item (no) values (1), (2), (3), (4), (${AMBIGUOUS_KEY})`)
  const kafka = createKafkaClient(cluster.variables.THOR_KAFKA_BROKERS)
  const admin = kafka.admin()
  await admin.createTopics({ topics: [{ topic }], waitForLeaders: false }).finally(() => admin.disconnect())
  producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  thor = await cluster.start()
  await thor.waitUntilReady()
})
afterAll(async () => {
  await producer?.disconnect()
  await cluster?.close()
})

function publishUpdate(before, after) {
  const source = { schema: 'public', table: 'item', txId: 3 }
  return producer.send({ topic, messages: [{ value: JSON.stringify({ op: 'u', source, before, after }) }] })
}

const waitForCore = (key, core) =>
  waitUntil(async () => expect((await thor.get(`/v1/items/${key}`)).body.core).toMatchObject(core))

test('a numeric key in base64 is a dead message that names the connector setting', async () => {
  await publishUpdate(null, { no: 'AQ==', name: 'pear' })
  await waitUntil(async () => {
    expect((await thor.get('/ops/dead-messages')).body.deadMessages).toMatchObject([
      { cause: expect.stringMatching(/"no".*"AQ==".*decimal\.handling\.mode=string/) },
    ])
  })
})

test('a dead message is counted as pending until it is discarded', async () => {
  const waitForPendingCount = (expected) =>
    waitUntil(async () => expect((await scrapeMetrics(thor))('thor_dead_messages_pending')).toBe(expected))
  await waitForPendingCount(1)
  expect((await thor.post('/ops/dead-messages/discard')).body).toEqual({ discarded: 1, rest: null })
  await waitForPendingCount(0)
})

test('a numeric key in base64 that consists of digits still reaches its document', async () => {
  await cluster.sql.db(`update item set name = 'negative' where no = ${AMBIGUOUS_KEY}`)
  await publishUpdate(null, { no: '1234', name: 'negative' })
  await waitForCore(AMBIGUOUS_KEY, { name: 'negative' })
})

test.each([
  ['a decimal as a double', 2, { price: '0.1000000001' }, { price: 0.1 }],
  ['a time in milliseconds', 3, { opens_at: '00:00:01.0005' }, { opens_at: 1000 }],
  ['a truncated text', 4, { name: 'apricot' }, { name: 'ap' }],
])('a column filter keeps an update whose only evidence is %s', async (_, key, actual, encoded) => {
  const [[column, value]] = Object.entries(actual)
  await cluster.sql.db(`update item set ${column} = $1 where no = $2`, [value, key])
  const row = { no: String(key), name: null, price: null, opens_at: null, ...encoded }
  await publishUpdate(row, row)
  await waitForCore(key, actual)
})
