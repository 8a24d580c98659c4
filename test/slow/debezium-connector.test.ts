import { randomBytes } from 'node:crypto'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { addConnector, startDebezium } from '../../deploy/local/debezium.ts'
import { createCluster } from '../support/cluster/cluster.ts'
import { startDedicatedPostgres } from '../support/cluster/dedicated-server.ts'
import { scrapeMetrics } from '../support/cluster/metrics.ts'
import { createSlotMonitor } from '../support/cluster/replication.ts'
import { servers } from '../support/cluster/servers.ts'
import { createItemView } from '../support/fixtures/debezium.config.ts'
import { waitUntil } from '../support/wait-until.ts'

const SCHEMA = `
  create table item (no numeric(10,0) primary key, name text, memo text);
  create table stock (item bigint primary key, units int, note text);
  alter table item replica identity full;
  insert into item select n, 'item ' || n from generate_series(1, 5) n;
  insert into stock values (1, 5)`

let tempDirectory
let connectWorker
let postgresServer

beforeAll(async () => {
  tempDirectory = await mkdtemp(join(tmpdir(), 'thor-debezium-'))
  // A slot's name is unique in its server, and one connector has the default name.
  postgresServer = await startDedicatedPostgres()
  connectWorker = await startDebezium({ dir: tempDirectory, kafka: servers.kafka })
})
afterAll(async () => {
  await connectWorker?.kill()
  await postgresServer?.discard()
  await rm(tempDirectory, { recursive: true })
})

/** Starts a connector and then Thor, which has no option for the slot and no privilege but SELECT. */
function useConnector({ sources = () => ({}), settings = {}, setUpSql = '' }) {
  const name = `c${randomBytes(4).toString('hex')}`
  const slot = settings['slot.name'] ?? name

  const harness = {
    name,
    cluster: undefined,
    thor: undefined,
    sql: (text) => harness.cluster.sql.db(text),
    configure: (overrides = {}) =>
      addConnector(connectWorker, name, harness.cluster.urls.db, {
        'decimal.handling.mode': 'string',
        'poll.interval.ms': 20,
        ...settings,
        ...overrides,
      }),
    async startThor() {
      const url = Object.assign(new URL(harness.cluster.urls.db), { username: name, password: 'secret' })
      harness.thor = await harness.cluster.start({ variables: { THOR_SOURCE_DB_URL: url.href } })
      await harness.thor.waitUntilReady()
    },
    async stopConnector() {
      await fetch(`${connectWorker.url}/connectors/${name}/stop`, { method: 'PUT' })
      await createSlotMonitor(harness.cluster.sql.db, slot).waitUntilSlotInactive()
    },
    deleteOffsets: () =>
      waitUntil(async () =>
        expect(
          (await fetch(`${connectWorker.url}/connectors/${name}/offsets`, { method: 'DELETE' })).ok,
        ).toBe(true),
      ),
    /** Debezium creates a new slot only once its offsets are deleted too. */
    async dropSlot() {
      await harness.sql(`select pg_drop_replication_slot('${slot}')`)
      await harness.deleteOffsets()
    },
    async resumeConnector() {
      await fetch(`${connectWorker.url}/connectors/${name}/resume`, { method: 'PUT' })
      await harness.waitUntilStreaming()
    },
    waitUntilStreaming: () =>
      waitUntil(async () => {
        const query = `select from pg_stat_replication join pg_replication_slots on pid = active_pid
          where slot_name = '${slot}' and state = 'streaming'`
        expect(await harness.sql(query)).toHaveLength(1)
      }),
    waitForItem: (key, fields) =>
      waitUntil(async () => expect((await harness.thor.get(`/v1/items/${key}`)).body).toMatchObject(fields)),
    getHealth: async () => (await harness.thor.get('/ops/health')).text,
    waitForFailure: (pattern) => waitUntil(async () => expect(await harness.getHealth()).toMatch(pattern)),
    waitForRecovery: (part) => waitUntil(async () => expect(await harness.getHealth()).not.toContain(part)),
    getLossCauses: () => harness.cluster.getLostChangeAlarms().map(({ msg }) => msg),
  }

  beforeAll(async () => {
    harness.cluster = await createCluster({ views: [createItemView(name)], sources: sources() })
    await harness.sql(`${SCHEMA}; ${setUpSql};
      create role ${name} login password 'secret'; grant select on item, stock to ${name}`)
    await harness.configure()
    await harness.waitUntilStreaming()
    await harness.startThor()
  })
  afterAll(async () => {
    await fetch(`${connectWorker.url}/connectors/${name}`, { method: 'DELETE' })
    await harness.cluster?.close()
  })
  return harness
}

describe("a connector with Debezium's default slot", () => {
  const harness = useConnector({
    sources: () => ({ db: postgresServer.url }),
    settings: { 'slot.name': 'debezium', 'snapshot.mode': 'no_data' },
  })
  const { sql, waitForItem, getLossCauses } = harness
  const waitForSlotActive = (expected) =>
    waitUntil(async () => expect((await scrapeMetrics(harness.thor))('thor_slot_active')).toBe(expected))

  test('an ordinary restart raises no alarm and starts no sweep', async () => {
    await sql("update item set name = 'before' where no = 1")
    await waitForItem(1, { core: { name: 'before' } })
    await harness.stopConnector()
    await sql("update item set name = 'during' where no = 1")
    await harness.resumeConnector()
    await waitForItem(1, { core: { name: 'during' } })
    await waitForSlotActive(1)
    expect(harness.cluster.logs.filter(({ alarm, cause }) => alarm || cause === 'recovery')).toEqual([])
  })

  test('a stopped connector raises an alarm, shows in health and metrics, and makes an audit wait', async () => {
    await harness.stopConnector()
    await sql("update item set name = 'unpublished' where no = 2")
    await waitForSlotActive(0)
    await waitUntil(async () =>
      expect((await scrapeMetrics(harness.thor))('thor_slot_lag_bytes')).toBeGreaterThan(0),
    )
    const config = join(import.meta.dirname, '../support/fixtures/debezium.config.ts')
    const audit = await harness.cluster.runCli(['audit', '--config', config, '--patience', '4'], {
      TOPIC_PREFIX: harness.name,
    })
    expect(audit).toMatchObject({ code: 3, stderr: expect.stringContaining('caught up with db') })
    await harness.waitForFailure(/connector of db.*connector is stopped/)
    expect(harness.cluster.logs.filter(({ alarm }) => alarm)).toMatchObject([{ alarm: 'connector' }])
  })

  test('a dropped slot is a gap, which is swept once the new slot is streaming', async () => {
    await harness.dropSlot()
    await harness.waitForFailure(/missing or invalidated/)
    await sql("update item set name = 'lost' where no = 3")
    expect(getLossCauses()).toEqual([])
    await harness.resumeConnector()
    await waitForItem(2, { core: { name: 'unpublished' } })
    await waitForItem(3, { core: { name: 'lost' } })
    expect(getLossCauses()).toEqual([expect.stringContaining('was dropped or invalidated')])
    await harness.waitForRecovery('connector of db')
  })

  test('a slot that is dropped and created again while Thor is down is a gap', async () => {
    await harness.thor.stop()
    await harness.stopConnector()
    await harness.dropSlot()
    await sql('delete from item where no = 4')
    await harness.resumeConnector()
    await harness.startThor()
    await waitForItem(4, { status: 404 })
    expect(getLossCauses().slice(1)).toEqual([expect.stringContaining('was dropped and created again')])
  })
})

describe('a connector with a slot and a publication of other names', () => {
  const harness = useConnector({
    setUpSql: 'create publication shop for table item, stock',
    settings: {
      'publication.name': 'shop',
      'publication.autocreate.mode': 'disabled',
      'column.truncate.to.4.chars': 'public.item.name',
    },
  })
  const { sql, waitForItem, getLossCauses } = harness

  test('its slot is found', () =>
    waitUntil(async () => expect((await scrapeMetrics(harness.thor))('thor_slot_active')).toBe(1)))

  test('a change past the end of a truncated column passes the column filter', async () => {
    await sql("update item set name = 'item one' where no = 1")
    await waitForItem(1, { core: { name: 'item one' } })
  })

  test.each([
    ['set table item', 'the table public.stock', 'set table item, stock'],
    ['set table item, stock (item, note)', 'the column public.stock.units', 'set table item, stock'],
    ['set table item, stock where (item > 1)', 'the rows of public.stock', 'set table item, stock'],
    ["set (publish = 'insert, delete')", 'the operation update', "set (publish = 'insert, update, delete')"],
  ])(
    'a publication altered with "%s" is reported, and swept once it is fixed',
    async (fault, omission, fix) => {
      const lossCount = getLossCauses().length
      await sql(`alter publication shop ${fault}`)
      const [{ units }] = await sql('update stock set units = units + 1 returning units')
      await harness.waitForFailure(`omits ${omission}`)
      await sql(`alter publication shop ${fix}`)
      await waitUntil(() => expect(getLossCauses()).toHaveLength(lossCount + 1))
      await waitForItem(1, { stock: { units } })
      await harness.waitForRecovery('connector of db')
    },
  )

  test('a delete that the connector skips after a reset of its offsets is repaired', async () => {
    await harness.stopConnector()
    await sql('delete from item where no = 4')
    await harness.deleteOffsets()
    await harness.resumeConnector()
    await waitForItem(4, { status: 404 })
  })

  test('a numeric key in the default decimal mode is a dead message that names the setting', async () => {
    await harness.configure({ 'decimal.handling.mode': 'precise' })
    await waitUntil(async () => {
      await sql("update item set memo = 'precise' where no = 1")
      const { deadMessages } = (await harness.thor.get('/ops/dead-messages')).body
      expect(deadMessages[0].cause).toMatch(/"AQ==".*decimal\.handling\.mode=string/)
    })
  })
})

describe('a connector that excludes a watched table', () => {
  const harness = useConnector({ settings: { 'table.include.list': 'public.item' } })

  test('is reported once the table is written, and swept once it is included', async () => {
    // The first write may precede Thor's first look at the table's counter.
    await waitUntil(async () => {
      await harness.sql("update stock set units = 7; update item set memo = 'written' where no = 1")
      expect(await harness.getHealth()).toMatch(
        /topics of db.*public\.stock was written.*table\.include\.list/,
      )
    })
    await harness.configure({ 'table.include.list': 'public.item,public.stock' })
    await waitUntil(async () => {
      await harness.sql('insert into stock values (2, 1) on conflict (item) do update set units = 1')
      expect(harness.getLossCauses()).toEqual([
        expect.stringContaining('did not publish the table public.stock'),
      ])
    })
    await harness.waitForItem(1, { stock: { units: 7 } })
    await harness.waitForRecovery('topics of db')
  })
})
