import { randomBytes } from 'node:crypto'
import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { debezium, postgres, view } from '../../actors/index.ts'
import { addConnector, startDebezium } from '../../deploy/local/debezium.ts'
import { startKafka } from '../../deploy/local/kafka.ts'
import { createCluster } from '../support/cluster/cluster.ts'
import { waitUntil } from '../support/wait-until.ts'

const LARGE_KEY = '9007199254740993'
/** In the order of their ids in a record batch's header, which start at 1. */
const CODECS = ['gzip', 'snappy', 'lz4', 'zstd']
const CODEC_BYTE_OFFSET = 22

const SCHEMA = `
  create table maker (no int primary key, name text, memo text);
  create table item (no bigint primary key, maker int, name text, story text, badge text default 'plain');
  create table tag (id int primary key, item bigint, label text) partition by range (id);
  create table tag_low partition of tag for values from (0) to (100);
  alter table item replica identity full, alter story set storage external;
  alter table tag_low replica identity full;
  insert into maker values (1, 'one');
  insert into item select n, 1, 'item ' || n, repeat('long ', 2000) from generate_series(1, 50) n;
  insert into tag values (1, 1, 'new')`

function createItemView(topicPrefix) {
  const db = postgres('db', { changes: debezium({ topicPrefix }) })
  return view('item', { version: 1 })
    .root('core', db, {
      load: (db, keys) =>
        db.selectFrom('item').where('no', 'in', keys).select(['no as key', 'name', 'story', 'badge']),
      dirty: (on) => [on('item', ['name', 'story', 'badge']).key('no')],
    })
    .one('maker', db, {
      load: (db, keys) =>
        db
          .selectFrom('item')
          .innerJoin('maker', 'maker.no', 'item.maker')
          .where('item.no', 'in', keys)
          .select(['item.no as key', 'maker.name']),
      dirty: (on) => [
        on('item', ['maker']).key('no'),
        on('maker', ['name']).via('no', (db, makers) =>
          db.selectFrom('item').where('maker', 'in', makers).select('no as key'),
        ),
      ],
    })
    .many('tags', db, {
      load: (db, keys) =>
        db.selectFrom('tag').where('item', 'in', keys).select(['item as key', 'label']).orderBy('id'),
      dirty: (on) => [on('tag', ['id', 'label']).key('item')],
    })
    .output('items', { fields: ['core', 'maker', 'tags'] })
}

let tempDirectory
let kafka
let connectWorker

beforeAll(async () => {
  tempDirectory = await mkdtemp(join(tmpdir(), 'thor-debezium-'))
  kafka = await startKafka({ dir: join(tempDirectory, 'kafka') })
  connectWorker = await startDebezium({ dir: join(tempDirectory, 'connect'), kafka: kafka.url })
})
afterAll(async () => {
  await connectWorker?.kill()
  await kafka?.kill()
  await rm(tempDirectory, { recursive: true })
})

describe.each([
  { codec: 'gzip', schemas: true, truncates: true },
  { codec: 'snappy', schemas: false, truncates: false },
  { codec: 'lz4', schemas: true, truncates: false },
  { codec: 'zstd', schemas: false, truncates: true },
])('Debezium with $codec, schemas $schemas and truncates $truncates', ({ codec, schemas, truncates }) => {
  const name = `${codec}_${randomBytes(4).toString('hex')}`
  let cluster
  let thor
  let epochsAfterSnapshot

  beforeAll(async () => {
    cluster = await createCluster({
      views: [createItemView(name)],
      variables: { THOR_KAFKA_BROKERS: kafka.url },
    })
    await cluster.sql.db(SCHEMA)
    thor = await cluster.start()
    await thor.waitUntilReady()
  })
  afterAll(async () => {
    await fetch(`${connectWorker.url}/connectors/${name}`, { method: 'DELETE' })
    await cluster?.close()
  })

  const listEpochs = () => cluster.db.collection('_thor.streams').distinct('epoch')
  const waitForItem = (key, fields) =>
    waitUntil(async () => expect((await thor.get(`/v1/items/${key}`)).body).toMatchObject(fields))

  test("the snapshot delivers changes from before the connector's slot was created", async () => {
    await cluster.sql.db("update item set name = 'before'")
    await addConnector(connectWorker, name, cluster.urls.db, {
      'producer.override.compression.type': codec,
      // Several blocks of each codec in one batch.
      'producer.override.batch.size': 500_000,
      'producer.override.linger.ms': 50,
      'value.converter': 'org.apache.kafka.connect.json.JsonConverter',
      'value.converter.schemas.enable': schemas,
      'poll.interval.ms': 20,
      ...(truncates && { 'skipped.operations': 'none' }),
    })
    await waitForItem(50, { core: { name: 'before' } })
    // A snapshot omits deleted rows, so it starts an epoch.
    const isCaughtUp = await thor.thor.services
      .getChangeCapture(cluster.views[0].root.source)
      .createCatchUpCheck()
    await waitUntil(async () => expect(await isCaughtUp()).toBe(true))
    epochsAfterSnapshot = await listEpochs()
    await cluster.waitForConvergence()
    const segment = await readFile(
      join(tempDirectory, 'kafka/data', `${name}.public.item-0`, `${'0'.repeat(20)}.log`),
    )
    expect(CODECS[(segment[CODEC_BYTE_OFFSET] & 7) - 1]).toBe(codec)
  })

  test('an int64 key stays exact through an insert, a key change and a delete', async () => {
    await cluster.sql.db(`insert into item values (${LARGE_KEY}, 1, '큰 번호')`)
    await waitForItem(LARGE_KEY, { core: { name: '큰 번호' } })
    await cluster.sql.db(`update item set no = 9223372036854775807 where no = ${LARGE_KEY}`)
    await waitForItem(LARGE_KEY, { status: 404 })
    await waitForItem('9223372036854775807', { core: { name: '큰 번호' } })
    await cluster.sql.db('delete from item where no > 50')
    await waitForItem('9223372036854775807', { status: 404 })
  })

  test('a changed or unchanged TOAST value, and a null that is sent as its default, are handled', async () => {
    await cluster.sql.db("update item set name = 'short' where no = 2")
    await cluster.sql.db("update item set story = story || 'er' where no = 3")
    await cluster.sql.db('update item set badge = null where no = 4')
    await waitForItem(2, { core: { name: 'short', story: 'long '.repeat(2000) } })
    await waitForItem(3, { core: { story: `${'long '.repeat(2000)}er` } })
    await waitForItem(4, { core: { badge: null } })
  })

  test('an update with no old row fans out, and a moved child dirties both its parents', async () => {
    await cluster.sql.db("update maker set name = 'two'; update tag set item = 2")
    await waitForItem(1, { maker: { name: 'two' }, tags: [] })
    await waitForItem(2, { maker: { name: 'two' }, tags: [{ label: 'new' }] })
  })

  test('none of the above needed another sweep or left a dead message', async () => {
    await cluster.waitForConvergence()
    expect(await listEpochs()).toEqual(epochsAfterSnapshot)
    expect(cluster.logs.filter(({ level }) => level > 40)).toEqual([])
    expect((await thor.get('/ops/dead-messages')).body.deadMessages).toEqual([])
  })

  test('a new partition is captured, and a truncate is repaired', async () => {
    await cluster.sql.db(`
      create table tag_high partition of tag for values from (100) to (200);
      alter table tag_high replica identity full; insert into tag values (100, 5, 'high')`)
    await waitForItem(5, { tags: [{ label: 'high' }] })
    // Its topic is read from the oldest message, so a new partition is recorded without a sweep.
    await waitUntil(async () => {
      const layout = await cluster.db.collection('_thor.marks').findOne({ _id: 'source:db/layout' })
      expect(layout.position).toContain('tag_high')
    })
    expect(await listEpochs()).toEqual(epochsAfterSnapshot)
    await cluster.waitForConvergence()
    await cluster.sql.db("update tag set label = 'higher' where id = 100")
    await waitForItem(5, { tags: [{ label: 'higher' }] })
    await cluster.sql.db('truncate tag')
    await waitForItem(5, { tags: [] })
    await cluster.waitForConvergence()
    expect((await thor.get('/ops/dead-messages')).body.deadMessages).toEqual([])
  })
})
