import { randomUUID } from 'node:crypto'
import { Partitioners } from 'kafkajs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { z } from 'zod'
import { inbox, postgres, service, topic, view } from '../../../actors/index.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { createKafkaClient } from '../../support/cluster/kafka-client.ts'
import { intercept } from '../../support/faults/intercept.ts'
import { waitUntil } from '../../support/wait-until.ts'

const LARGE_KEY = '9007199254740993'
const topicSuffix = randomUUID()

const likesTopic = topic(`likes-${topicSuffix}`, z.object({ items: z.array(z.coerce.bigint()) }))
const absentTopic = topic(`never-${topicSuffix}`, z.unknown())
const totalsTopic = topic(
  `totals-${topicSuffix}`,
  z
    .object({ sequence: z.coerce.bigint(), sold: z.int().refine((sold) => sold !== rejectedSoldCount) })
    .nullable(),
)
let rejectedSoldCount = 13
const likes = new Map()

const database = postgres('db')
const item = view('item', { version: 1 })
  .root('core', database, {
    load: (db, keys) => db.selectFrom('item').where('no', 'in', keys).select('no as key'),
    dirty: (on) => [on('item').key('no'), on.topic(absentTopic).key(() => 1)],
  })
  .one('likes', service('likes'), {
    load: async (keys) => keys.map((key) => ({ key, count: likes.get(key) ?? 0 })),
    dirty: (on) => [on.topic(likesTopic).key(({ items }) => items)],
  })
  .one(
    'totals',
    inbox(totalsTopic, {
      key: (_, { key }) => key,
      version: (value, { headers }) => value?.sequence ?? headers.sequence,
    }),
  )
  .output('items', { fields: ['likes', 'totals'] })

let cluster
let node
let broker

beforeAll(async () => {
  cluster = await createCluster({ views: [item] })
  await cluster.sql.db(
    `create table item (no bigint primary key); insert into item values (1), (2), (3), (${LARGE_KEY})`,
  )
  await startNode()
})
afterAll(() => cluster?.close())

async function startNode(options?) {
  node = await cluster.start(options)
  broker = node.thor.services.broker
  await node.waitUntilReady()
}

const getItem = async (key) => (await node.get(`/v1/items/${key}`)).body
const waitForSoldCount = (key, expected) =>
  waitUntil(async () => expect((await getItem(key)).totals?.sold).toBe(expected))
const getDeadMessages = async (query = '') => (await node.get(`/ops/dead-messages${query}`)).body
const createTotalsMessage = (key, sequence, sold, partition = 0) => ({
  partition,
  key: Buffer.from(String(key)),
  value: Buffer.from(`{"sequence":${sequence},"sold":${sold}}`),
})

test('topics that do not exist yet cause no failure, and are not created', async () => {
  expect(await getItem(1)).toEqual({ key: '1', likes: { count: 0 }, totals: null })
  expect(await getDeadMessages()).toEqual({ deadMessages: [], rest: null })
  expect(node.thor.services.health.getFailures()).toEqual([])
  for (const { name } of [likesTopic, totalsTopic, absentTopic])
    expect(await broker.hasTopic(name)).toBe(false)
  await Promise.all([broker.ensureTopic(likesTopic.name, 1), broker.ensureTopic(totalsTopic.name, 2)])
})

test("a message marks a service's section dirty for the keys it lists, without losing int64 precision", async () => {
  likes.set('1', 5).set('2', 6).set(LARGE_KEY, 7)
  await broker.publish(likesTopic.name, [{ partition: 0, value: Buffer.from(`{"items":[1,${LARGE_KEY}]}`) }])
  await waitUntil(async () => {
    expect([(await getItem(1)).likes.count, (await getItem(LARGE_KEY)).likes.count]).toEqual([5, 7])
  })
  expect((await getItem(2)).likes.count).toBe(0)
  likes.delete('2')
})

test('committed offsets skip transaction markers, so that an idle topic has no backlog', async () => {
  const producer = createKafkaClient(cluster.variables.THOR_KAFKA_BROKERS).producer({
    transactionalId: topicSuffix,
    maxInFlightRequests: 1,
    idempotent: true,
  })
  await producer.connect()
  likes.set('2', 6).set('3', 8)
  for (const [key, endMethod] of [
    [3, 'commit'],
    [2, 'abort'],
  ]) {
    const transaction = await producer.transaction()
    await transaction.send({ topic: likesTopic.name, messages: [{ value: `{"items":[${key}]}` }] })
    await transaction[endMethod]()
  }
  await producer.disconnect()
  await waitUntil(async () => {
    const offsets = await broker.getOffsets(likesTopic.name, `${cluster.namespace}.routes.${likesTopic.name}`)
    expect(offsets).toMatchObject([{ high: 5, committed: 5 }])
  })
  expect([(await getItem(2)).likes.count, (await getItem(3)).likes.count]).toEqual([0, 8])
  likes.delete('2')
})

test('an inbox keeps the highest version, regardless of order and partition', async () => {
  await broker.publish(totalsTopic.name, [
    createTotalsMessage(1, LARGE_KEY, 30),
    createTotalsMessage(1, 1, 10),
  ])
  await waitForSoldCount(1, 30)
  await broker.publish(totalsTopic.name, [
    createTotalsMessage(1, LARGE_KEY, 40),
    createTotalsMessage(3, 0, 0),
  ])
  await waitForSoldCount(3, 0)
  await broker.publish(totalsTopic.name, [
    createTotalsMessage(1, BigInt(LARGE_KEY) - 1n, 20, 1),
    createTotalsMessage(2, 1, 1, 1),
  ])
  await waitForSoldCount(2, 1)
  await cluster.waitForConvergence()
  await waitForSoldCount(1, 30)
})

test('a tombstone empties the section, and an older message does not restore it', async () => {
  await broker.publish(totalsTopic.name, [
    { ...createTotalsMessage(2, 0, 0), value: null, headers: { sequence: '5' } },
  ])
  await waitForSoldCount(2, undefined)
  await broker.publish(totalsTopic.name, [
    createTotalsMessage(2, 4, 9),
    createTotalsMessage(4, 1, 44),
    createTotalsMessage(3, 1, 3),
  ])
  await waitForSoldCount(3, 3)
  await cluster.waitForConvergence()
  await waitForSoldCount(2, undefined)
})

test('a message that precedes its row is applied when the row is inserted', async () => {
  await cluster.sql.db('insert into item values (4)')
  await waitForSoldCount(4, 44)
})

test('unreadable messages do not block the topic, and are listed with their bytes and cause', async () => {
  await broker.publish(totalsTopic.name, [
    { ...createTotalsMessage(3, 0, 0), value: Buffer.from([0xff, 0]), headers: { trace: 'abc' } },
    createTotalsMessage('three', 2, 5),
    createTotalsMessage(3, 2, 13),
    createTotalsMessage(LARGE_KEY, 1, 8),
  ])
  await waitForSoldCount(LARGE_KEY, 8)
  await waitUntil(async () => expect((await getDeadMessages()).deadMessages).toHaveLength(3))
  const origin = { topic: totalsTopic.name, partition: 0, replayedAt: null }
  expect(await getDeadMessages('?limit=2')).toMatchObject({
    deadMessages: [
      { ...origin, id: 0, value: { base64: '/wA=' }, headers: { trace: 'abc' } },
      { ...origin, id: 1, key: { text: 'three' }, cause: expect.stringContaining('integer within int64') },
    ],
    rest: { from: 2, to: 2 },
  })
  expect((await getDeadMessages('?topic=other')).deadMessages).toEqual([])
  expect((await node.get('/ops/dead-messages?from=-1')).status).toBe(400)
})

test('a replayed message is consumed once without a write to its original topic, and relisted if it fails', async () => {
  const getHighWatermarks = async () =>
    (await broker.getOffsets(totalsTopic.name, 'none')).map(({ high }) => high)
  const before = await getHighWatermarks()
  rejectedSoldCount = -1
  const replay = async () => (await node.post('/ops/dead-messages/replay', { from: 1, to: 2 })).body
  expect(await replay()).toEqual({ replayed: 2, rest: null })
  expect(await replay()).toEqual({ replayed: 0, rest: null })
  await waitForSoldCount(3, 13)
  await waitUntil(async () => expect((await getDeadMessages()).deadMessages).toHaveLength(4))
  const [untouched, first, , relisted] = (await getDeadMessages()).deadMessages
  expect([untouched.replayedAt, first.replayedAt]).toEqual([null, expect.any(String)])
  expect(relisted).toEqual({ ...first, id: 3, at: expect.any(String), replayedAt: null })
  expect(await getHighWatermarks()).toEqual(before)
})

test('a message that was stored but never signalled is signalled by the next process', async () => {
  await node.stop()
  await startNode({
    wrap(ports) {
      intercept(ports.broker, 'publish', (publish, topicName) =>
        topicName.endsWith('.signals')
          ? Promise.reject(new Error('Publish failure injected by the test.'))
          : publish(),
      )
      return ports
    },
  })
  await broker.publish(totalsTopic.name, [createTotalsMessage(3, 3, 33)])
  await waitUntil(() =>
    expect(cluster.logs.map(({ msg }) => msg)).toContain('Publish failure injected by the test.'),
  )
  await waitForSoldCount(3, 13)
  await node.stop()
  await startNode()
  await waitForSoldCount(3, 33)
})

test('an inbox that the store has lost is reloaded from its topic', async () => {
  await node.stop()
  await cluster.db.dropDatabase()
  await startNode()
  await waitForSoldCount(1, 30)
  await waitForSoldCount(3, 33)
})

test('messages that expire unread are detected, and a sweep recovers their changes', async () => {
  await node.stop()
  likes.set('1', 50)
  const admin = createKafkaClient(cluster.variables.THOR_KAFKA_BROKERS).admin()
  const producer = createKafkaClient(cluster.variables.THOR_KAFKA_BROKERS).producer({
    createPartitioner: Partitioners.DefaultPartitioner,
  })
  await Promise.all([admin.connect(), producer.connect()])
  await producer.send({ topic: likesTopic.name, messages: [{ value: '{"items":[1]}' }] })
  await admin.fetchTopicOffsets(likesTopic.name)
  await admin.deleteTopicRecords({ topic: likesTopic.name, partitions: [{ partition: 0, offset: '-1' }] })
  await Promise.all([admin.disconnect(), producer.disconnect()])
  await startNode()
  await waitUntil(async () => expect((await getItem(1)).likes.count).toBe(50))
  expect(cluster.logs).toContainEqual(
    expect.objectContaining({ alarm: 'lost-changes', stream: `topic:routes.${likesTopic.name}` }),
  )
})

test('an unreadable signal is replayed to the signals topic', async () => {
  const topic = `${cluster.namespace}.signals`
  const listDeadMessages = async () => (await getDeadMessages(`?topic=${topic}`)).deadMessages
  const deadMessage = { partition: 3, reader: null, value: { text: 'noise' } }
  await broker.publish(topic, [{ partition: 3, value: Buffer.from('noise') }])
  await waitUntil(async () => expect(await listDeadMessages()).toMatchObject([deadMessage]))
  expect((await node.post('/ops/dead-messages/replay', { topic })).body.replayed).toBe(1)
  await waitUntil(async () => expect(await listDeadMessages()).toMatchObject([deadMessage, deadMessage]))
})
