import { execFile } from 'node:child_process'
import { rename, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { BSON_OPTIONS } from '../../../runtime/adapters/mongo/encoding.ts'
import { startDedicatedPostgres } from '../../support/cluster/dedicated-server.ts'
import { createKafkaClient } from '../../support/cluster/kafka-client.ts'
import { connectPostgres } from '../../support/cluster/replication.ts'
import { servers } from '../../support/cluster/servers.ts'
import { createItemCluster, NOT_FOUND, waitForDisplayedItem } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const SOURCE_STREAM_ID = 'source:main'

let postgres
let cluster
let sql
let thor
let admin
let topic
let lastKey = 0

beforeAll(async () => {
  postgres = await startDedicatedPostgres()
  cluster = await createItemCluster({ variant: 'options', itemCount: 100, sources: { main: postgres.url } })
  sql = cluster.sql
  topic = `${cluster.namespace}.signals`
  admin = createKafkaClient(servers.kafka).admin()
  await admin.connect()
  await startThor()
})
beforeEach(() => {
  cluster.logs.length = 0
})
afterAll(async () => {
  await admin?.disconnect()
  await cluster?.close()
  await postgres?.discard()
})

async function startThor() {
  thor = await cluster.start()
  await thor.waitUntilReady()
}

async function stopThor() {
  await thor.stop()
  await cluster.waitUntilSlotInactive()
}

/** Changes one item and deletes another. Returns a function that waits until both are served. */
async function commitChanges() {
  const [changedKey, deletedKey] = [++lastKey, ++lastKey]
  await sql(
    `update price set amount = 99 where item_id = ${changedKey}; delete from item where id = ${deletedKey}`,
  )
  return async () => {
    await waitForDisplayedItem(thor, changedKey, { price: { amount: 99 } })
    await waitForDisplayedItem(thor, deletedKey, NOT_FOUND)
  }
}

/** Waits until the stream works, every position is saved and no sweep is running. */
async function waitUntilIdle() {
  await (await commitChanges())()
  await cluster.waitUntilRouted()
  await waitUntil(async () => {
    const [{ partitions }] = await admin.fetchOffsets({
      groupId: `${cluster.namespace}.hosts`,
      topics: [topic],
    })
    for (const { partition, high } of await admin.fetchTopicOffsets(topic))
      expect(partitions.find((offsets) => offsets.partition === partition).offset).toBe(high)
    expect(await thor.thor.services.store.records.sweeps.find({ state: 'running' })).toEqual([])
  })
}

async function expectGapRepaired(stream, cause, waitUntilServed) {
  await waitUntil(() =>
    expect(cluster.getLostChangeAlarms()).toContainEqual(
      expect.objectContaining({ stream, msg: expect.stringMatching(cause) }),
    ),
  )
  const { streams } = (await thor.get('/ops/streams')).body
  expect(streams.find(({ id }) => id === stream).lastLoss.cause).toMatch(cause)
  await waitUntilServed()
  await waitUntilIdle()
  await cluster.waitForConvergence()
}

describe('no alarm is raised', () => {
  test('by a restart of Thor, which catches up on what it missed', async () => {
    await waitUntilIdle()
    await stopThor()
    await sql('insert into option select n, n + 40 from generate_series(1, 20) n')
    await startThor()
    for (let n = 1; n <= 20; n++) await waitForDisplayedItem(thor, n + 40, { options: [{ id: n }] })
    await waitUntilIdle()
    expect(cluster.getLostChangeAlarms()).toEqual([])
  })

  test.each(['stop', 'kill'])('by a %s and start of PostgreSQL, whose slot moves back', async (method) => {
    await postgres[method]()
    await postgres.start()
    await waitUntilIdle()
    expect(cluster.getLostChangeAlarms()).toEqual([])
    expect((await thor.get('/ops/streams')).body.streams).toMatchObject([
      { id: SOURCE_STREAM_ID, cause: 'Streaming began.', lastLoss: null },
    ])
  })

  test('by a partition that is added and removed between two polls, whose rows are rebuilt', async () => {
    await waitUntilIdle()
    await stopThor()
    const builder = await cluster.start({ roles: ['host', 'worker', 'api'] })
    await sql(`create table option_brief partition of option for values from (5000) to (6000);
      insert into option values (5000, 80)`)
    await builder.post('/ops/sweeps', { view: 'item', keys: [80] })
    await waitForDisplayedItem(builder, 80, { options: [{ id: 5000 }] })
    await builder.stop()
    await sql('drop table option_brief')
    await startThor()
    await waitForDisplayedItem(thor, 80, { options: [] })
    expect(cluster.getLostChangeAlarms()).toEqual([])
  })
})

describe('a gap is reported and repaired', () => {
  test('after a TRUNCATE, and streaming continues', async () => {
    await sql('truncate option; insert into option values (100, 41), (101, 42)')
    await expectGapRepaired(SOURCE_STREAM_ID, /option was truncated/, async () => {
      await waitForDisplayedItem(thor, 41, { options: [{ id: 100 }] })
      await waitForDisplayedItem(thor, 60, { options: [] })
    })
  })

  test('after a partition is attached with its rows', async () => {
    await sql(`create table option_high (like option); alter table option_high replica identity full;
      insert into option_high values (1000, 70);
      alter table option attach partition option_high for values from (1000) to (2000)`)
    await expectGapRepaired(SOURCE_STREAM_ID, /option_high was attached/, () =>
      waitForDisplayedItem(thor, 70, { options: [{ id: 1000 }] }),
    )
  })

  test('after the slot is dropped', async () => {
    await stopThor()
    await sql('select pg_drop_replication_slot($1)', [cluster.slot])
    const waitUntilServed = await commitChanges()
    await startThor()
    await expectGapRepaired(SOURCE_STREAM_ID, /dropped or invalidated/, waitUntilServed)
  })

  test('after the slot is invalidated', async () => {
    await stopThor()
    const waitUntilServed = await commitChanges()
    await sql('alter system set max_slot_wal_keep_size = 0')
    await sql('select pg_reload_conf()')
    await waitUntil(async () => {
      await sql("insert into unwatched values ('x'); select pg_switch_wal(); checkpoint")
      expect(await sql('select wal_status from pg_replication_slots')).toEqual([{ wal_status: 'lost' }])
    })
    await sql('alter system reset max_slot_wal_keep_size')
    await sql('select pg_reload_conf()')
    await startThor()
    await expectGapRepaired(SOURCE_STREAM_ID, /dropped or invalidated/, waitUntilServed)
  })

  test('after the publication is dropped', async () => {
    await sql(`drop publication ${cluster.slot}`)
    await expectGapRepaired(SOURCE_STREAM_ID, /were lost/, await commitChanges())
  })

  test.each([
    ['omits a table', 'drop table item', 'add table item', /table public.item/],
    [
      'omits deletes',
      "set (publish = 'update')",
      "set (publish = 'insert,update,delete,truncate')",
      /publication/,
    ],
  ])('after the publication %s for a while', async (_, restrictSql, restoreSql, cause) => {
    await stopThor()
    await sql(`alter publication ${cluster.slot} ${restrictSql}`)
    const waitUntilServed = await commitChanges()
    await sql(`alter publication ${cluster.slot} ${restoreSql}`)
    await startThor()
    await expectGapRepaired(SOURCE_STREAM_ID, cause, waitUntilServed)
  })

  test.each([
    ['is still shorter', 20_000, 0],
    ['has grown longer again', 0, 20_000],
  ])(
    'after the source is restored with its slot, and its WAL %s',
    async (_, rowCountBefore, rowCountAfter) => {
      const [dataDirectory, backupDirectory] = ['data', 'backup'].map((name) => join(postgres.dir, name))
      const insertUnwatchedRows = (count) =>
        sql("insert into unwatched select repeat('x', 100) from generate_series(1, $1)", [count])
      await postgres.stop()
      await promisify(execFile)('cp', ['-a', dataDirectory, backupDirectory])
      await postgres.start()
      await insertUnwatchedRows(rowCountBefore)
      await sql("insert into item values (500, 1, 'after the backup')")
      await waitForDisplayedItem(thor, 500, { name: 'after the backup' })
      await waitUntilIdle()
      await stopThor()
      await postgres.stop()
      await rm(dataDirectory, { recursive: true })
      await rename(backupDirectory, dataDirectory)
      await postgres.start()
      await waitUntil(() => insertUnwatchedRows(rowCountAfter))
      await startThor()
      await expectGapRepaired(SOURCE_STREAM_ID, /WAL is not what was read/, () =>
        waitForDisplayedItem(thor, 500, NOT_FOUND),
      )
      expect(cluster.getLostChangeAlarms()).toHaveLength(1)
    },
  )

  test('after the source is restored with its slot, and lacks only a commit since the last checkpoint', async () => {
    const [dataDirectory, backupDirectory] = ['data', 'backup'].map((name) => join(postgres.dir, name))
    await waitUntilIdle()
    // The lock blocks the poll, so no checkpoint is recorded while changes keep flowing.
    const locker = await connectPostgres(postgres.url)
    await locker.query('checkpoint')
    await locker.query('begin; lock table pg_catalog.pg_replication_slots')
    await promisify(execFile)('cp', ['-a', dataDirectory, backupDirectory])
    await sql('update price set amount = 55 where item_id = 81')
    await waitForDisplayedItem(thor, 81, { price: { amount: 55 } })
    await postgres.kill()
    await rm(dataDirectory, { recursive: true })
    await rename(backupDirectory, dataDirectory)
    await postgres.start()
    await expectGapRepaired(SOURCE_STREAM_ID, /WAL is not what was read/, () =>
      waitForDisplayedItem(thor, 81, { price: { amount: 100 } }),
    )
  })

  test.each(['stopped', 'running'])('after the store is restored with Thor %s', async (state) => {
    const backup = new Map()
    for (const name of ['items', '_thor.loads', '_thor.streams', '_thor.marks'])
      backup.set(name, await cluster.db.collection(name).find({}, BSON_OPTIONS).toArray())
    const waitUntilServed = await commitChanges()
    await waitUntilIdle()
    if (state === 'stopped') await stopThor()
    for (const [name, documents] of backup) {
      await cluster.db
        .collection(name)
        .bulkWrite(
          documents.map((replacement) => ({ replaceOne: { filter: { _id: replacement._id }, replacement } })),
        )
    }
    if (state === 'stopped') await startThor()
    await expectGapRepaired(SOURCE_STREAM_ID, /store was restored/, waitUntilServed)
  })

  async function commitChangesWithNoHost() {
    await stopThor()
    const router = await cluster.start({ roles: ['router'] })
    const waitUntilServed = await commitChanges()
    await cluster.waitUntilRouted()
    await router.stop()
    return waitUntilServed
  }

  async function deleteTopic() {
    await admin.deleteTopics({ topics: [topic] })
    await waitUntil(async () => expect(await admin.listTopics()).not.toContain(topic))
  }

  test('after signals pass their retention unread', async () => {
    const waitUntilServed = await commitChangesWithNoHost()
    const partitions = await admin.fetchTopicOffsets(topic)
    await admin.deleteTopicRecords({ topic, partitions })
    await startThor()
    await expectGapRepaired(`topic:${topic}`, /retention/, waitUntilServed)
  })

  test('after the signals topic is deleted, even before any of its signals were read', async () => {
    await stopThor()
    await deleteTopic()
    await startThor()
    await waitUntil(async () => {
      expect([...(await thor.thor.services.checkpoints.getPositions(`topic:${topic}`)).values()]).toEqual([
        '0',
        '0',
        '0',
        '0',
      ])
      const streams = await thor.thor.services.checkpoints.listStreams()
      const [{ epochs }] = await cluster.db.collection('_thor.loads').find().toArray()
      expect(epochs).toBe(streams.map(({ epoch }) => epoch).join())
      expect(await thor.thor.services.store.records.sweeps.find({ state: 'running' })).toEqual([])
    })
    cluster.logs.length = 0

    const waitUntilServed = await commitChangesWithNoHost()
    await deleteTopic()
    await startThor()
    await expectGapRepaired(`topic:${topic}`, /no committed offset/, waitUntilServed)
  })

  test('after the signals topic is deleted under a running Thor', async () => {
    await admin.deleteTopics({ topics: [topic] })
    await expectGapRepaired(
      `topic:${topic}`,
      /ends before its checkpoint|no committed offset/,
      await commitChanges(),
    )
  })
})
