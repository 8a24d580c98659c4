import { randomUUID } from 'node:crypto'
import { Partitioners } from 'kafkajs'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { inbox, postgres, topic, view } from '../../../actors/index.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { createKafkaClient } from '../../support/cluster/kafka-client.ts'
import { servers } from '../../support/cluster/servers.ts'
import { backUpCollection } from '../../support/faults/collection-backup.ts'
import { waitUntil } from '../../support/wait-until.ts'

const source = postgres('main')
const likesTopic = topic(`likes-${randomUUID()}`, z.object({ id: z.int(), count: z.int() }))
const defineView = (name) =>
  view(name, { version: 1 })
    .root('core', source, {
      load: (db, keys) => db.selectFrom(name).where('id', 'in', keys).select(['id as key', 'price']),
      dirty: (on) => [on(name).key('id')],
    })
    .derive('price', ['core'], ({ core }) => core.price)
const views = [
  defineView('item')
    .output('prices', {
      fields: ['price'],
      liveCheck: true,
      indexes: { byPrice: { price: 'asc' } },
      queries: { cheapest: { index: 'byPrice', first: true } },
    })
    .output('cards', { fields: ['core'], merge: { pricing: 'prices' } }),
  defineView('post')
    .one('likes', inbox(likesTopic, { key: ({ id }) => id, version: ({ count }) => count }))
    .output('posts', { fields: ['price', 'likes'] }),
]

let cluster
let node
let prices
const getStatus = async (path) => (await node.get(`/v1/${path}`)).status
const listIndexNames = async () => (await prices.indexes()).map(({ name }) => name).sort()
const waitForPrice = (key, price) =>
  waitUntil(async () => expect((await node.get(`/v1/prices/${key}`)).body.price).toBe(price))
const waitForAlarm = () => waitUntil(() => expect(cluster.getLostChangeAlarms()).not.toEqual([]))

async function setPrice(key, price) {
  await cluster.sql.main('update item set price = $1 where id = $2', [price, key])
  await waitForPrice(key, price)
}

/** Waits for the reload, checks that it concerned only `prices`, and clears the log for the next test. */
async function expectRecovery() {
  await waitForAlarm()
  await cluster.waitForConvergence()
  await waitUntil(async () => expect(await getStatus('cards/1')).toBe(200))
  expect(cluster.getLostChangeAlarms().map(({ stream }) => stream)).toEqual(['collection:prices'])
  expect(cluster.logs.filter(({ cause }) => cause === 'recovery').map(({ view }) => view)).toEqual(['item'])
  cluster.logs.length = 0
}

beforeAll(async () => {
  cluster = await createCluster({ views })
  for (const table of ['item', 'post']) {
    await cluster.sql.main(`create table ${table} (id bigint primary key, price int);
      insert into ${table} select id, 100 from generate_series(1, 20) id`)
  }
  prices = cluster.db.collection('prices')
  node = await cluster.start()
  await node.waitUntilReady()
})
afterAll(() => cluster?.close())

test.each([
  ['emptied', () => prices.deleteMany({}), 2],
  ['dropped', () => prices.drop(), 3],
])(
  'a collection that was %s returns 503 and never 404 until it is reloaded',
  async (_, loseCollection, key) => {
    const indexNames = await listIndexNames()
    await loseCollection()
    const expectedBodies = {
      [`prices/${key}`]: { price: 100 },
      [`prices?keys=${key}`]: { missing: [] },
      [`prices/keys/live?keys=${key}`]: { live: [String(key)] },
      'prices/queries/cheapest': { price: 100 },
      [`cards/${key}`]: { pricing: { price: 100 } },
    }
    const wrongResponses = []
    await waitUntil(async () => {
      const statuses = await Promise.all(
        Object.entries(expectedBodies).map(async ([path, expectedBody]) => {
          const { status, body } = await node.get(`/v1/${path}`)
          if (status !== 503 && !expect.objectContaining(expectedBody).asymmetricMatch(body))
            wrongResponses.push({ path, body })
          return status
        }),
      )
      if (wrongResponses.length === 0) expect(statuses).not.toContain(503)
    })
    expect(wrongResponses).toEqual([])
    await expectRecovery()
    expect(await listIndexNames()).toEqual(indexNames)
    expect(await cluster.db.collection('prices.live').countDocuments()).toBe(20)
  },
)

test('a collection that was restored in place is reloaded, although a host wrote to it first', async () => {
  const backup = await backUpCollection(prices)
  await setPrice(4, 200)
  await setPrice(5, 200)
  await backup.restoreInPlace()
  await setPrice(5, 300)
  await expectRecovery()
  await waitForPrice(4, 200)
})

test('a collection that was restored while Thor was stopped is never served', async () => {
  const indexNames = await listIndexNames()
  const backup = await backUpCollection(prices)
  await setPrice(6, 200)
  await node.stop()
  await backup.restoreAtomically()
  node = await cluster.start()
  const { status, body } = await node.get('/v1/prices/6')
  expect(status === 503 || body.price === 200).toBe(true)
  expect([await getStatus('posts/1'), (await node.get('/readyz')).status]).toEqual([200, 200])
  await expectRecovery()
  expect(await listIndexNames()).toEqual(indexNames)
})

test('a removed key that a slow restore adds after the reload is removed again', async () => {
  const backup = await backUpCollection(prices)
  await cluster.sql.main('delete from item where id = 20')
  await waitUntil(async () => expect(await getStatus('prices/20')).toBe(404))
  await prices.drop()
  await backup.insert(backup.documents.slice(0, 5))
  await expectRecovery()
  await backup.insert()
  await waitUntil(async () => expect((await prices.findOne({ _id: 20n }))._thor.live).toBe(false))
  await waitUntil(async () => expect(await getStatus('prices/20')).toBe(404))
})

test('expired tombstones, several writers and a sentinel that an earlier release rebuilt raise no alarm', async () => {
  const peers = await Promise.all([
    cluster.start({ roles: ['worker'] }),
    cluster.start({ roles: ['worker'] }),
  ])
  onTestFinished(() => Promise.all(peers.map((peer) => peer.stop())))
  await prices.updateOne(
    { '_thor.cause': 'sentinel' },
    { $set: { '_thor.revision': 'rebuilt' }, $unset: { '_thor.counter': '' } },
  )
  await backUpCollection(prices)
  await prices.deleteMany({ '_thor.expiresAt': { $exists: true } })
  await backUpCollection(prices)
  expect(await getStatus('prices/999')).toBe(404)
  expect(cluster.getLostChangeAlarms()).toEqual([])
})

test('an emptied inbox is refilled from its topic', async () => {
  const producer = createKafkaClient(servers.kafka).producer({
    createPartitioner: Partitioners.DefaultPartitioner,
  })
  await producer.connect()
  onTestFinished(() => producer.disconnect())
  await node.thor.services.broker.ensureTopic(likesTopic.name, 1)
  await producer.send({ topic: likesTopic.name, messages: [{ value: JSON.stringify({ id: 1, count: 7 }) }] })
  const waitForPost = (fields) =>
    waitUntil(async () => expect((await node.get('/v1/posts/1')).body).toMatchObject(fields))
  await waitForPost({ likes: { count: 7 } })

  await cluster.db.collection(`_thor.inbox.${likesTopic.name}`).deleteMany({})
  await cluster.sql.main('update post set price = 200 where id = 1')
  await waitForAlarm()
  await waitUntil(async () =>
    expect(await cluster.db.collection(`_thor.inbox.${likesTopic.name}`).countDocuments({ _id: '1' })).toBe(
      1,
    ),
  )
  await waitForPost({ price: 200, likes: { count: 7 } })
  expect(cluster.getLostChangeAlarms().map(({ stream }) => stream)).toEqual([
    `topic:inbox.${likesTopic.name}`,
  ])
})
