import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest'
import { startDedicatedPostgres } from '../../support/cluster/dedicated-server.ts'
import { connectPostgres } from '../../support/cluster/replication.ts'
import { createItemCluster, waitForDisplayedItem } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

let postgres
let cluster
let thor
let writer

beforeAll(async () => {
  postgres = await startDedicatedPostgres({ max_prepared_transactions: 2 })
  cluster = await createItemCluster({ variant: 'options', sources: { main: postgres.url } })
  await cluster.sql('create database other')
  thor = await cluster.start()
  await thor.waitUntilReady()
})
beforeEach(async () => {
  cluster.logs.length = 0
  writer = await connectPostgres(postgres.url)
})
afterEach(() => writer.end())
afterAll(async () => {
  await cluster?.close()
  await postgres?.discard()
})

/** Leaves the transaction open, and returns how Thor names it. */
async function beginWrite(statement) {
  await writer.query(`begin; ${statement}`)
  const { rows } = await writer.query('select pg_current_xact_id()::xid as id, pg_backend_pid() as pid')
  return `transaction ${rows[0].id} (pid ${rows[0].pid}, user postgres, database postgres, open since 2`
}

const waitForAlarm = (text) =>
  waitUntil(() =>
    expect(cluster.getLostChangeAlarms().map(({ msg }) => msg)).toContainEqual(expect.stringContaining(text)),
  )
const getHealthText = async () => (await thor.get('/ops/health')).text
const republishPrices = (script = '') =>
  cluster.sql(`alter publication ${cluster.slot} drop table price; ${script};
    alter publication ${cluster.slot} add table price`)

test('a table rewrite raises the alarm and is swept at once, although another transaction is idle', async () => {
  await beginWrite("insert into unwatched values ('idle')")
  await cluster.sql('alter table price alter amount type int using amount * 2')
  await waitForAlarm('price.amount was rewritten')
  await waitForDisplayedItem(thor, 1, { price: { amount: 200 } })
  await cluster.waitUntilRouted()
})

test('a sweep that waits for a transaction names it at once, streaming continues, and a restart keeps the sweep', async () => {
  await thor.stop()
  await cluster.sql(`alter publication ${cluster.slot} drop table price`)
  const transaction = await beginWrite('update price set amount = 7 where item_id = 2')
  thor = await cluster.start()
  await waitForAlarm(`The sweep waits for ${transaction}`)

  await cluster.sql('update price set amount = 8 where item_id = 3')
  await waitForDisplayedItem(thor, 3, { price: { amount: 8 } })
  await cluster.waitUntilRouted()

  await thor.stop()
  thor = await cluster.start()
  await waitUntil(async () => expect(await getHealthText()).toContain(transaction))
  await writer.query('commit')
  await waitForDisplayedItem(thor, 2, { price: { amount: 7 } })
  await waitUntil(async () => expect(await getHealthText()).not.toContain(transaction))
  expect(cluster.getLostChangeAlarms()).toHaveLength(1)
})

test('a prepared transaction is named by its gid, and one in another database is not waited for', async () => {
  const other = await connectPostgres(postgres.url.replace(/\w+$/, 'other'))
  await other.query("begin; create table note (); prepare transaction 'elsewhere'")
  await writer.query("begin; insert into unwatched values ('prepared'); prepare transaction 'payment-1'")
  try {
    await republishPrices('update price set amount = 9 where item_id = 4')
    await waitForAlarm("prepared as 'payment-1'")
    await writer.query("commit prepared 'payment-1'")
    await waitForDisplayedItem(thor, 4, { price: { amount: 9 } })
    expect(JSON.stringify(cluster.logs)).not.toContain('elsewhere')
  } finally {
    await other.query("rollback prepared 'elsewhere'")
    await other.end()
  }
})

test('a new slot that waits for a transaction raises the alarm and names it', async () => {
  await thor.stop()
  await cluster.waitUntilSlotInactive()
  await cluster.sql('select pg_drop_replication_slot($1)', [cluster.slot])
  const transaction = await beginWrite('update price set amount = 10 where item_id = 5')
  thor = await cluster.start()
  await waitForAlarm(transaction)
  expect(await getHealthText()).toContain(transaction)
  await writer.query('commit')
  await waitForDisplayedItem(thor, 5, { price: { amount: 10 } })
})
