import { fileURLToPath } from 'node:url'
import { waitUntil } from '../../../deploy/local/wait-until.ts'
import { createSequentialKeys } from '../workload.ts'
import { FAST_POLLING, measureMs } from './timing.ts'

const CONFIG_PATH = fileURLToPath(new URL('debezium.config.ts', import.meta.url))
const TOPIC = 'depot.public.stock'
const PARTITION_COUNT = 4
/** Small, so that decoding the messages dominates the time, and not rebuilding. */
const ITEM_COUNT = 100

/** Measures from when Thor can read a backlog of updates until the last one is stored. */
export async function* measureDebezium(harness) {
  const { sql, db, broker, productCount } = harness
  await sql('create table stock (item bigint primary key, units int, place text, counted timestamptz)')
  await sql('alter table stock replica identity full')
  await sql(`insert into stock select generate_series(1, ${ITEM_COUNT + PARTITION_COUNT}), 0`)
  await broker.ensureTopic(TOPIC, PARTITION_COUNT)
  const thor = await harness.launchCli(['start', '--config', CONFIG_PATH], 'Started.', {
    THOR_NAMESPACE: 'depot',
  })
  await harness.waitUntilReady(thor.url)
  const stocks = db.client.db('depot').collection('stocks')

  async function measureBacklog(count, units, withSchema) {
    const [{ txId }] = await sql(`update stock set units = ${units} returning xmin::text::int as "txId"`)
    // Each partition ends with a unique item, so the store is up to date only after every message is consumed.
    const items = [
      ...createSequentialKeys(count).map((key) => 1 + (key % ITEM_COUNT)),
      ...createSequentialKeys(PARTITION_COUNT).map((key) => ITEM_COUNT + Number(key)),
    ]
    process.kill(thor.pid, 'SIGSTOP')
    await broker.publish(
      TOPIC,
      items.map((item) => createMessage(item, units, txId, withSchema)),
    )
    process.kill(thor.pid, 'SIGCONT')
    const isStored = async () => !(await stocks.findOne({ 'level.units': { $ne: units } }))
    return measureMs(() => waitUntil(isStored, FAST_POLLING))
  }
  // A warm-up, during which the consumer groups form.
  await measureBacklog(ITEM_COUNT, 1, true)
  yield ['Debezium, with schemas', await measureBacklog(productCount, 2, true)]
  yield ['Debezium, without schemas', await measureBacklog(productCount, 3, false)]
  await thor.stop()
}

function createMessage(item, units, txId, withSchema) {
  const nowMs = Date.now()
  const timestamps = { ts_ms: nowMs, ts_us: nowMs * 1000, ts_ns: `#${nowMs}000123#` }
  const row = { item, units, place: '이천 물류센터 3층', counted: '2026-01-05T09:30:00.000000Z' }
  const connectorInfo = {
    version: '3.0.0.Final',
    connector: 'postgresql',
    name: 'depot',
    snapshot: 'false',
    db: 'catalog',
  }
  const position = {
    sequence: '["24023119","24023128"]',
    schema: 'public',
    table: 'stock',
    txId,
    lsn: 24023128,
  }
  const source = { ...connectorInfo, ...timestamps, ...position, xmin: null }
  const event = {
    before: { ...row, units: units - 1 },
    after: row,
    source,
    transaction: null,
    op: 'u',
    ...timestamps,
  }
  // Nanoseconds exceed JavaScript's safe integers, so they are built as "#…#" strings and unquoted here.
  const encode = (payload) =>
    Buffer.from(
      JSON.stringify(withSchema ? { schema: inferSchema(payload), payload } : payload).replace(/"#|#"/g, ''),
    )
  return { partition: item % PARTITION_COUNT, key: encode({ item }), value: encode(event) }
}

/** The schema that Kafka Connect's JSON converter includes in every message. */
function inferSchema(value) {
  if (typeof value !== 'object' || !value)
    return { type: typeof value === 'number' ? 'int64' : 'string', optional: true }
  const fields = Object.entries(value).map(([field, fieldValue]) => ({ ...inferSchema(fieldValue), field }))
  return { type: 'struct', fields, optional: true, name: `${TOPIC}.Value` }
}
