import { expect, onTestFinished, test } from 'vitest'
import { debezium, postgres, view } from '../../../actors/index.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

// The records here are built without Thor's code, in the encodings that commit 259b41a stored.

const STREAM_ID = 'source:main'
const STORED_STREAM = {
  _id: STREAM_ID,
  epoch: 'released-1',
  cause: 'Streaming began.',
  lost: false,
  emptied: false,
  atMs: 1_799_269_332_809,
}

async function createItemCluster(sourceOptions = {}) {
  const item = view('item', { version: 1 })
    .root('core', postgres('main', sourceOptions), {
      load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select('id as key'),
      dirty: (on) => [on('item').key('id')],
    })
    .output('items', { fields: ['core'] })
  const cluster = await createCluster({ views: [item] })
  onTestFinished(cluster.close)
  await cluster.sql.main('create table item (id int primary key)')
  const [table] = await cluster.sql.main(
    `select c.oid, relfilenode as file, a.xmin::text as version
     from pg_class c join pg_attribute a on attrelid = c.oid where relname = 'item' and attname = 'id'`,
  )
  const { oid, file, version } = table
  const layout = `{"item":{"columns":{"id":{"number":1,"version":"${version}"}},"parts":{"${oid}":{"name":"public.item","file":${file},"link":null}}}}`
  return { cluster, sql: cluster.sql.main, table, layout }
}

async function storeCheckpoint({ db }, parts) {
  const toRecord = ([part, position]) => ({ _id: `${STREAM_ID}/${part}`, stream: STREAM_ID, part, position })
  await db.collection('_thor.streams').insertOne(STORED_STREAM)
  await db.collection('_thor.marks').insertMany(Object.entries(parts).map(toRecord))
}

async function readCheckpoint({ db }) {
  const records = await db.collection('_thor.marks').find({ stream: STREAM_ID }).toArray()
  return Object.fromEntries(records.map(({ part, position }) => [part, position]))
}

async function expectSameEpoch({ db, logs }) {
  expect(await db.collection('_thor.streams').findOne({ _id: STREAM_ID })).toEqual(STORED_STREAM)
  expect(logs.filter(({ alarm }) => alarm)).toEqual([])
}

test('streaming from a slot resumes from a stored checkpoint, with no alarm and no new epoch', async () => {
  const { cluster, sql, table, layout } = await createItemCluster()
  const name = `${cluster.namespace}_main`
  await sql(`create publication ${name} for table item`)
  await sql("select pg_create_logical_replication_slot($1, 'pgoutput')", [name])
  await sql('insert into item values (1)')
  const [versions] = await sql(
    `select (select system_identifier::text from pg_control_system()) as server,
       p.oid || '.' || p.xmin as publication, r.oid as membership
     from pg_publication p join pg_publication_rel r on prpubid = p.oid`,
  )
  // The commit was checkpointed but not confirmed, so the slot sends it again and Thor compares it.
  const [{ data: commitMessage }] = await sql(
    `select data from pg_logical_slot_peek_binary_changes($1, null, null, 'proto_version', '1', 'publication_names', $2)
     where get_byte(data, 0) = ascii('C')`,
    [name, name],
  )
  const endLsn = commitMessage.readBigUInt64BE(10)
  const commitTimeMicros = commitMessage.readBigUInt64BE(18) + BigInt(Date.UTC(2000, 0)) * 1000n
  const coverage = `{"the server":"${versions.server}","the publication":"${versions.publication}","the table public.item":"${table.oid}.${versions.membership}"}`
  const commit = `${endLsn}@${commitTimeMicros}`
  await storeCheckpoint(cluster, { position: String(endLsn), commit, coverage, layout })

  await sql('insert into item values (2)')
  await cluster.start({ roles: ['router'] })
  await waitUntil(async () => expect((await readCheckpoint(cluster)).commit).not.toBe(commit))
  const checkpoint = await readCheckpoint(cluster)
  expect(checkpoint).toEqual({
    position: expect.stringMatching(/^\d+$/),
    commit: expect.stringMatching(/^\d+@\d{16}$/),
    coverage,
    layout,
  })
  expect(BigInt(checkpoint.position)).toBeGreaterThan(endLsn)
  await expectSameEpoch(cluster)
})

test('reading from topics resumes from a stored checkpoint, with no alarm and no new epoch', async () => {
  const { cluster, sql, table, layout } = await createItemCluster({
    changes: debezium({ topicPrefix: 'absent' }),
  })
  const coverage = `{"public.item":${table.file}}`
  await storeCheckpoint(cluster, { coverage, layout })

  // A new column changes only the layout. When that is stored, the checkpoint has been compared.
  await sql('alter table item add note text')
  await cluster.start({ roles: ['router'] })
  await waitUntil(async () =>
    expect(await readCheckpoint(cluster)).toEqual({ coverage, layout: expect.stringContaining('"note"') }),
  )
  await expectSameEpoch(cluster)
})
