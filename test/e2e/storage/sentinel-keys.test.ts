import { randomUUID } from 'node:crypto'
import { Partitioners } from 'kafkajs'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { inbox, postgres, topic, view } from '../../../actors/index.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { createKafkaClient } from '../../support/cluster/kafka-client.ts'
import { servers } from '../../support/cluster/servers.ts'
import { waitUntil } from '../../support/wait-until.ts'

/** The `_id` of the sentinel in an output with text keys. A user may choose it as a slug. */
const SLUG = '_thor.sentinel'

const likesTopic = topic(`likes-${randomUUID()}`, z.object({ slug: z.string(), count: z.int() }))
const pageView = view('page', { version: 1, key: 'text' })
  .root('core', postgres('main'), {
    load: (db, keys) =>
      db.selectFrom('page').where('slug', 'in', keys).select(['slug as key', 'title', 'ends_at']),
    dirty: (on) => [on('page').key('slug')],
  })
  .one('likes', inbox(likesTopic, { key: ({ slug }) => slug, version: ({ count }) => count }))
  .liveWhen(['core'], ({ core }, clock) => clock.within(null, core.ends_at))
  .derive('title', ['core'], ({ core }) => core.title.trim())
  .output('pages', { fields: ['title', 'likes'] })

let cluster
let node
const getPage = () => node.get(`/v1/pages/${SLUG}`)
const readStamp = async () => (await cluster.db.collection('pages').findOne({ _id: SLUG }))._thor

function scanKeys(query = {}) {
  const [compiledView] = cluster.views
  const collection = node.thor.services.store.getCollection(compiledView, compiledView.outputs[0])
  return collection.scanKeys({ ...query, limit: 1 })
}

async function waitForSentinelChecks() {
  const readCheckpoint = async () =>
    Number((await cluster.db.collection('_thor.marks').findOne({ stream: 'collection:pages' })).position)
  const checkpoint = await readCheckpoint()
  await waitUntil(async () => expect(await readCheckpoint()).toBeGreaterThan(checkpoint + 1))
}

beforeAll(async () => {
  cluster = await createCluster({ views: [pageView] })
  await cluster.sql.main('create table page (slug text primary key, title text, ends_at timestamptz)')
  node = await cluster.start()
  await node.waitUntilReady()
})
afterAll(() => cluster?.close())

test("a failed rebuild of the sentinel's key raises no alarm, and is listed as owed", async () => {
  expect((await getPage()).status).toBe(404)
  await cluster.sql.main('insert into page (slug) values ($1)', [SLUG])
  await waitUntil(async () => expect((await readStamp()).owed).toBeDefined())
  await waitForSentinelChecks()
  const { body } = await node.post('/ops/highway', { view: 'page', keys: [SLUG], wait: true })
  expect(body.result).toMatchObject([{ status: 'failed' }])
  await waitForSentinelChecks()
  expect(cluster.getLostChangeAlarms()).toEqual([])
  await waitUntil(async () =>
    expect(await scanKeys({ owed: (await readStamp()).owed.state })).toEqual([SLUG]),
  )
})

test("a document with the sentinel's key is served, scanned and woken up", async () => {
  await cluster.sql.main("update page set title = 'Mine'")
  await waitUntil(async () =>
    expect((await getPage()).body).toEqual({ key: SLUG, title: 'Mine', likes: null }),
  )
  expect(await scanKeys()).toEqual([SLUG])

  await cluster.sql.main("update page set ends_at = now() + interval '2 seconds'")
  await waitUntil(async () => expect((await getPage()).status).toBe(404))
  expect(await scanKeys()).toEqual([])
})

test("an inbox message with the sentinel's key is stored, and a writer can start afterwards", async () => {
  const producer = createKafkaClient(servers.kafka).producer({
    createPartitioner: Partitioners.DefaultPartitioner,
  })
  await producer.connect()
  onTestFinished(() => producer.disconnect())
  await cluster.sql.main("update page set title = 'Mine', ends_at = null")
  await node.thor.services.broker.ensureTopic(likesTopic.name, 1)
  const value = JSON.stringify({ slug: SLUG, count: 7 })
  await producer.send({ topic: likesTopic.name, messages: [{ value }] })
  await waitUntil(async () => expect((await getPage()).body.likes).toMatchObject({ count: 7 }))

  await cluster.start({ roles: ['worker'] })
  await waitForSentinelChecks()
  expect(cluster.getLostChangeAlarms()).toEqual([])
})
