import { afterAll, afterEach, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { PostgresPool } from '../../../runtime/adapters/postgres/connection/pool.ts'
import { PostgresDatabase } from '../../../runtime/adapters/postgres/database.ts'
import { parseLsn } from '../../../runtime/adapters/postgres/replication/lsn.ts'
import { ReplicationSlot } from '../../../runtime/adapters/postgres/replication/replication-slot.ts'
import { WalStream } from '../../../runtime/adapters/postgres/replication/wal-stream.ts'
import { connectPostgres, waitForKeepalives } from '../../support/cluster/replication.ts'
import { createDatabase } from '../../support/cluster/servers.ts'
import { waitUntil } from '../../support/wait-until.ts'

const { signal } = new AbortController()

let url
let name
let pool
let database
let slot
let stream

beforeAll(async () => {
  url = await createDatabase()
  name = new URL(url).pathname.slice(1)
  pool = new PostgresPool(url)
  database = new PostgresDatabase(pool)
  await database.sql('create table line (id int primary key, body text)')
  await database.sql(`create publication ${name} for table line`)
  slot = new ReplicationSlot(url, database.sql, name)
  await slot.create(signal)
})
afterEach(() => stream?.close())
afterAll(async () => {
  await waitUntil(() => slot.drop())
  await pool.close()
})

async function reopenStream() {
  await stream?.close()
  await waitUntil(async () => expect((await slot.getState()).isActive).toBe(false))
  stream = new WalStream({
    url,
    slot: name,
    publication: name,
    confirmedLsn: (await slot.getState()).confirmedLsn,
  })
  await stream.open(signal)
}

/** The batches up to the one in which the transaction that inserted this id ends. */
async function readThroughId(id) {
  const batches = []
  const containsId = ({ changes }) => changes.some(({ after }) => after.id === String(id))
  for (let previousCommit; ;) {
    const batch = await stream.next(signal)
    if (batch.changes.length > 0) batches.push(batch)
    if (batches.some(containsId) && batch.commit !== previousCommit) return { batches, last: batch }
    previousCommit = batch.commit
  }
}

const getIds = ({ batches }) => batches.flatMap(({ changes }) => changes.map(({ after }) => Number(after.id)))

async function confirmAndWait(lsn) {
  stream.confirm(lsn)
  await waitUntil(async () => expect((await slot.getState()).confirmedLsn).toBeGreaterThanOrEqual(lsn))
}

test('what was received but not confirmed is delivered again, however many keepalives have passed', async () => {
  await reopenStream()
  const { confirmedLsn } = await slot.getState()
  await database.sql('insert into line values (1)')
  await readThroughId(1)
  await waitForKeepalives(database.sql, name)
  expect((await slot.getState()).confirmedLsn).toBe(confirmedLsn)
  await reopenStream()
  const redelivered = await readThroughId(1)
  expect(getIds(redelivered)).toEqual([1])
  await confirmAndWait(redelivered.last.lsn)
})

test('confirming a commit does not skip one that starts at the next byte', async () => {
  await reopenStream()
  const [first, second] = [await connectPostgres(url), await connectPostgres(url)]
  await first.query('begin; insert into line values (2)')
  await second.query('begin; insert into line values (3)')
  await first.query('commit')
  const end = BigInt((await readThroughId(2)).last.commit.split('@')[0])
  await second.query('commit')
  await Promise.all([first.end(), second.end()])
  await confirmAndWait(end)
  expect((await slot.getState()).confirmedLsn).toBe(end)
  await reopenStream()
  const rest = await readThroughId(3)
  expect(getIds(rest)).toEqual([3])
  await confirmAndWait(rest.last.lsn)
})

test('a large transaction arrives in bounded batches, and the position moves only at its end', async () => {
  await reopenStream()
  const [{ lsn }] = await database.sql(`with rows as (
      insert into line select n, repeat('x', 200) from generate_series(100, 50099) n returning id)
    select count(*), max(pg_current_wal_insert_lsn()) as lsn from rows`)
  const { batches } = await readThroughId(50_099)
  expect(getIds({ batches })).toHaveLength(50_000)
  expect(Math.max(...batches.map(({ changes }) => changes.length))).toBeLessThan(10_000)
  expect(batches.at(-2).lsn).toBeLessThanOrEqual(parseLsn(lsn))
})

test('a full batch ends the linger delay', async () => {
  await reopenStream()
  await database.sql("insert into line select n, repeat('x', 200) from generate_series(100000, 149999) n")
  // The clock is frozen, so nothing else can end the delay.
  onTestFinished(() => void vi.restoreAllMocks())
  vi.spyOn(performance, 'now').mockReturnValue(0)
  const timeout = vi.spyOn(AbortSignal, 'timeout').mockReturnValue(signal)
  while (timeout.mock.calls.length === 0) await stream.next(signal)
  expect((await stream.next(signal)).changes.length).toBeGreaterThan(4000)
})

test('an LSN parses the same with and without leading zeros', () => {
  expect(parseLsn('1/15342F8')).toBe(0x1015342f8n)
  expect(parseLsn('00000001/015342F8')).toBe(0x1015342f8n)
})

test('an active transaction is invisible, but not an old id that looks like a future one', async () => {
  const writer = await connectPostgres(url)
  await writer.query('begin')
  const id = Number((await writer.query('select pg_current_xact_id()::xid as id')).rows[0].id)
  const wrappedId = id + 2 ** 30
  expect(await database.filterInvisibleTransactions([3, id, wrappedId])).toEqual([id])
  await writer.query('commit')
  await writer.end()
  expect(await database.filterInvisibleTransactions([3, id, wrappedId])).toEqual([])
})
