import { afterEach, expect, test } from 'vitest'
import { compileViews } from '../../../actors/view/config.ts'
import { createKafkaClient } from '../../support/cluster/kafka-client.ts'
import { connectPostgres } from '../../support/cluster/replication.ts'
import { servers } from '../../support/cluster/servers.ts'
import { Barrier, intercept } from '../../support/faults/intercept.ts'
import { createItemCluster, waitForDisplayedItem } from '../../support/fixtures/item-cluster.ts'
import { ITEM_VIEWS, source } from '../../support/fixtures/item-view.ts'
import { waitUntil } from '../../support/wait-until.ts'

let cluster
afterEach(() => cluster?.close())

test('the first start misses no concurrent change, even from a transaction older than its publication', async () => {
  cluster = await createItemCluster({ variant: 'options', itemCount: 500 })
  const oldTransaction = await connectPostgres(cluster.urls.main)
  await oldTransaction.query("begin; update item set name = 'from before' where id = 1")
  const stopChurn = cluster.startPriceUpdates()
  const node = await cluster.start()
  await waitUntil(async () => {
    const blockedQuerySql = `select from pg_stat_activity
      where datname = current_database() and wait_event = 'transactionid' and query like '%replication_slot%'`
    expect(await cluster.sql(blockedQuerySql)).toHaveLength(1)
  })
  expect((await node.get('/v1/items/1')).status).toBe(503)
  await oldTransaction.query('commit')
  await oldTransaction.end()
  await node.waitUntilReady()
  await stopChurn()
  await waitForDisplayedItem(node, 1, { name: 'from before' })
  await cluster.waitForConvergence()
})

test('a newly watched table misses no change from a transaction that began before it was published', async () => {
  cluster = await createItemCluster({ variant: 'options', itemCount: 30 })
  await cluster.sql('create table note (item_id bigint primary key, body text)')
  const previousNode = await cluster.start()
  await previousNode.waitUntilReady()
  await previousNode.stop()

  const oldTransaction = await connectPostgres(cluster.urls.main)
  await oldTransaction.query("begin; insert into note values (1, 'from before')")
  const viewWithNotes = ITEM_VIEWS.options
    .one('note', source, {
      load: (db, keys) =>
        db.selectFrom('note').where('item_id', 'in', keys).select(['item_id as key', 'body']),
      dirty: (on) => [on('note').key('item_id')],
    })
    .output('notes', { fields: ['note'] })
  const node = await cluster.start({ views: compileViews({ views: [viewWithNotes] }) })
  await node.waitUntilReady()
  await oldTransaction.query('commit')
  await oldTransaction.end()
  await waitUntil(async () =>
    expect((await node.get('/v1/notes/1')).body.note).toEqual({ body: 'from before' }),
  )
  expect(cluster.getLostChangeAlarms()).toEqual([])
})

test('a sweep that read a stale price cannot overwrite the new one', async () => {
  cluster = await createItemCluster({ variant: 'options', itemCount: 30 })
  const hostNode = await cluster.start({ roles: ['router', 'host', 'api'] })
  await cluster.waitUntilRouted()
  const afterRead = new Barrier()
  afterRead.close()
  const wrap = (ports, [view]) => {
    intercept(ports.getDatabase(view.root.source), 'readSections', (read) =>
      read().finally(() => afterRead.pass()),
    )
    // A worker that cannot reach the owner rebuilds locally.
    intercept(ports.peers, 'requestRebuild', () => Promise.reject(new Error('unreachable')))
    return ports
  }
  await cluster.start({ roles: ['worker'], wrap })
  await afterRead.waitUntilBlocked()
  await cluster.sql('update price set amount = 12')
  const countUpdated = () => cluster.db.collection('items').countDocuments({ 'price.amount': 12 })
  await waitUntil(async () => expect(await countUpdated()).toBe(30))
  afterRead.open()
  await hostNode.waitUntilReady()
  expect(await countUpdated()).toBe(30)
})

test('kill -9 under load loses nothing', async () => {
  cluster = await createItemCluster({
    variant: 'options',
    itemCount: 300,
    variables: { THOR_KAFKA_SESSION_MS: '3000' },
  })
  const node = await cluster.spawn()
  await node.waitUntilReady()
  const stopChurn = cluster.startPriceUpdates()
  await waitUntil(async () =>
    expect(await cluster.db.collection('items').findOne({ 'price.amount': { $gt: 100 } })).not.toBeNull(),
  )
  await node.kill()
  await stopChurn()
  await cluster.start()
  await cluster.waitForConvergence()
  expect(cluster.getLostChangeAlarms()).toEqual([])
})

test('a graceful stop commits the Kafka offsets and the slot position of all finished work', async () => {
  cluster = await createItemCluster({ variant: 'options', itemCount: 30 })
  const node = await cluster.start()
  await node.waitUntilReady()
  await cluster.waitUntilRouted()
  const [{ lsn }] = await cluster.sql(
    'update price set amount = 11 returning pg_current_wal_insert_lsn() as lsn',
  )
  await waitUntil(async () =>
    expect(await cluster.db.collection('items').countDocuments({ 'price.amount': 11 })).toBe(30),
  )
  await node.stop()

  await cluster.waitUntilSlotInactive()
  expect(await cluster.hasSlotPassed(lsn)).toBe(true)
  const admin = createKafkaClient(servers.kafka).admin()
  await admin.connect()
  const topic = `${cluster.namespace}.signals`
  const [{ partitions }] = await admin.fetchOffsets({
    groupId: `${cluster.namespace}.hosts`,
    topics: [topic],
  })
  const endOffsets = await admin.fetchTopicOffsets(topic)
  await admin.disconnect()
  const toOffsetMap = (entries) => new Map(entries.map(({ partition, offset }) => [partition, offset]))
  expect(toOffsetMap(partitions)).toEqual(toOffsetMap(endOffsets))
})

test('a transaction that changes far more rows than THOR_MAX_ACTORS converges', async () => {
  cluster = await createItemCluster({
    variant: 'options',
    itemCount: 3000,
    variables: { THOR_MAX_ACTORS: '200' },
  })
  await (await cluster.start()).waitUntilReady()
  await cluster.sql("update item set name = repeat('x', 500) || id")
  await cluster.waitForConvergence()
})
