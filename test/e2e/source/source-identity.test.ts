import pg from 'pg'
import { expect, onTestFinished, test } from 'vitest'
import { createDatabase } from '../../support/cluster/servers.ts'
import {
  createItemClusterForTest,
  ITEM_CONFIG,
  waitForDisplayedItem,
} from '../../support/fixtures/item-cluster.ts'
import { getSeedSql } from '../../support/fixtures/item-schema.ts'
import { waitUntil } from '../../support/wait-until.ts'

const EXIT_INVALID_INPUT = 2

/** Another database with the same tables and `itemCount` of the same keys, all priced 7. */
async function createOtherDatabase(itemCount) {
  const url = await createDatabase()
  const pool = new pg.Pool({ connectionString: url }).on('error', () => {})
  onTestFinished(async () => {
    const dropSlotsSql =
      'select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database()'
    await waitUntil(() => pool.query(dropSlotsSql), 5000).finally(() => pool.end())
  })
  await pool.query(`${getSeedSql('basic', itemCount)}; update price set amount = 7`)
  return { THOR_SOURCE_MAIN_URL: url }
}

test('no role and no audit accepts another database while the cluster runs, even with the same keys', async () => {
  const variables = await createOtherDatabase(20)
  const cluster = await createItemClusterForTest()
  const thor = await cluster.start()
  await thor.waitUntilReady()

  for (const role of ['host', 'worker', 'router']) {
    await expect(cluster.start({ roles: [role], variables })).rejects.toThrow(
      /THOR_SOURCE_MAIN_URL is not the one that the running cluster uses .* its database is "test_/,
    )
  }
  for (const args of [['start', '--allow-removals'], ['audit']]) {
    expect(
      await cluster.runCli([...args, '--config', ITEM_CONFIG], { ...variables, THOR_PORT: '0' }),
    ).toMatchObject({
      code: EXIT_INVALID_INPUT,
      stderr: expect.stringContaining('THOR_SOURCE_MAIN_URL'),
    })
  }

  expect(await cluster.db.collection('_thor.members').countDocuments()).toBe(1)
  await cluster.sql('update price set amount = 5 where item_id = 1')
  await waitForDisplayedItem(thor, 1, { price: { amount: 5 } })
})

test('a stopped cluster refuses an empty copy of its source, and moves to a full one with a full load', async () => {
  const [emptyCopy, fullCopy] = [await createOtherDatabase(0), await createOtherDatabase(20)]
  const cluster = await createItemClusterForTest()
  const thor = await cluster.start()
  await thor.waitUntilReady()
  await thor.stop()
  await cluster.waitUntilSlotInactive()
  await cluster.sql('select pg_drop_replication_slot($1)', [cluster.slot])

  await expect(cluster.start({ variables: emptyCopy })).rejects.toThrow(
    /new database at THOR_SOURCE_MAIN_URL: of 20 sampled live documents, 20 would be removed .*--allow-removals/,
  )
  expect(await cluster.items.countDocuments({ '_thor.live': true })).toBe(20)

  await Promise.all(
    [['router'], ['host', 'worker']].map((roles) => cluster.start({ roles, variables: fullCopy })),
  )
  await waitUntil(async () => expect(await cluster.items.countDocuments({ 'price.amount': 7 })).toBe(20))
  await expect(cluster.start({ roles: ['host'] })).rejects.toThrow('THOR_SOURCE_MAIN_URL')
})
