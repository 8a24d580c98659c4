import { createKafkaClient } from '../support/cluster/kafka-client.ts'

// A sample's checkpoints hold positions and object ids of the servers that it was captured on. These functions
// substitute those of the test's servers, as if the same release had run there. They use none of Thor's code, so
// the records keep the captured format when Thor's changes.

const SERVER_SQL = `
  select system_identifier::text as "systemId", current_setting('server_version_num')::int as "versionNumber"
  from pg_control_system()`

const TABLES_SQL = `
  select relname as name, pg_class.oid, relfilenode as file, pg_publication_rel.oid as "membershipId",
    (select json_object_agg(attname, coalesce(
        (select 'default ' || oid from pg_attrdef where adrelid = attrelid and adnum = attnum), xmin::text))
      from pg_attribute where attrelid = pg_class.oid) as "columnVersions"
  from pg_publication_rel join pg_class on pg_class.oid = prrelid`

/** Creates the publication and the replication slot, and points the source's checkpoints at them. */
export async function rebindSourceCheckpoints(cluster) {
  const sql = cluster.sql.main
  const slotName = `${cluster.namespace}_main`
  const [{ systemId, versionNumber }] = await sql(SERVER_SQL)
  const publicationOptions = versionNumber >= 180_000 ? 'with (publish_generated_columns = stored)' : ''
  await sql(`create publication ${slotName} for table item, maker ${publicationOptions}`)
  const [publication] = await sql("select oid || '.' || xmin as version from pg_publication")
  const tables = await sql(TABLES_SQL)
  const [{ position }] = await sql(
    "select (lsn - '0/0')::text as position from pg_create_logical_replication_slot($1, 'pgoutput')",
    [slotName],
  )

  const checkpoints = cluster.db.collection('_thor.marks')
  const updateCheckpoint = async (part, transform) => {
    const filter = { _id: `source:main/${part}` }
    const captured = (await checkpoints.findOne(filter)).position
    await checkpoints.updateOne(filter, { $set: { position: transform(captured) } })
  }
  await updateCheckpoint('position', () => position)
  await updateCheckpoint('commit', (captured) => captured.replace(/^\d+/, position))
  await updateCheckpoint('coverage', (captured) => {
    const coverage = JSON.parse(captured)
    coverage['the server'] = systemId
    coverage['the publication'] = publication.version
    for (const { name, oid, membershipId } of tables)
      coverage[`the table public.${name}`] = `${oid}.${membershipId}`
    return JSON.stringify(coverage)
  })
  await updateCheckpoint('layout', (captured) => {
    const layout = JSON.parse(captured)
    for (const { name, oid, file, columnVersions } of tables) {
      const { columns, parts } = layout[name]
      for (const column of Object.keys(columns)) columns[column].version = columnVersions[column]
      layout[name].parts = { [oid]: { ...Object.values(parts)[0], file } }
    }
    return JSON.stringify(layout)
  })
}

/** Points the hosts' checkpoint and their committed offset at the first restored signal. */
export async function rebindSignalsCheckpoint({ db, namespace, variables }) {
  const topic = `${namespace}.signals`
  const stream = `topic:${topic}`
  const checkpoints = db.collection('_thor.marks')
  const captured = await checkpoints.findOneAndDelete({ stream: /^topic:.*\.signals$/ })
  await checkpoints.insertOne({ ...captured, _id: `${stream}/0`, stream, position: '0' })

  const admin = createKafkaClient(variables.THOR_KAFKA_BROKERS).admin()
  await admin.connect()
  try {
    const partitions = [{ partition: 0, offset: '0' }]
    await admin.setOffsets({ groupId: `${namespace}.hosts`, topic, partitions })
  } finally {
    await admin.disconnect()
  }
}

/** Points the history's checkpoint at the end of the oplog. */
export async function rebindHistoryCheckpoint({ db }) {
  const changeStream = db.collection('items').watch([], { maxAwaitTimeMS: 1 })
  try {
    await changeStream.tryNext()
    const position = JSON.stringify(changeStream.resumeToken)
    await db.collection('_thor.histories').updateOne({ _id: 'items' }, { $set: { position } })
  } finally {
    await changeStream.close()
  }
}
