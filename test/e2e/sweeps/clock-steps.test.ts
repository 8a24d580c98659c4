import { expect, test } from 'vitest'
import { scrapeMetrics } from '../../support/cluster/metrics.ts'
import { requestHighwayRebuild } from '../../support/cluster/ops-client.ts'
import {
  createItemClusterForTest,
  NOT_FOUND,
  waitForDisplayedItem,
} from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const DAY_MS = 86_400_000

/** Item 1 ends in 5 hours, and the price of item 2 does. Item 3 ended an hour ago, and item 4 ends in 2 days. */
async function createClusterWithMovableClock() {
  const cluster = await createItemClusterForTest({ variant: 'labels' })
  await cluster.sql(`
    update item set ends_at = now() + hours * interval '1 hour'
      from (values (1, 5), (3, -1), (4, 48)) as ends (id, hours) where item.id = ends.id;
    update price set amount = 700, until = now() + interval '5 hours' where item_id = 2;
    alter function pg_catalog.now() rename to real_now`)
  // A function belongs to one database, so the other tests on the server keep their clock.
  const setClockOffset = (interval) =>
    cluster.sql(`create or replace function pg_catalog.now() returns timestamptz language sql stable
      as $$ select transaction_timestamp() + interval '${interval}' $$`)
  await setClockOffset('0')
  return { ...cluster, setClockOffset, getAlarms: () => cluster.logs.filter(({ alarm }) => alarm) }
}

test("documents built while the source's clock was ahead are rebuilt when it returns, and no others", async () => {
  const cluster = await createClusterWithMovableClock()
  const node = await cluster.start()
  await node.waitUntilReady()
  await cluster.setClockOffset('9 hours')
  await waitForDisplayedItem(node, 1, NOT_FOUND)
  await waitForDisplayedItem(node, 2, { amount: null })
  expect(cluster.getAlarms()).toEqual([])

  await cluster.setClockOffset('0')
  await waitForDisplayedItem(node, 1, { name: expect.any(String) })
  await waitForDisplayedItem(node, 2, { amount: '700' })
  await cluster.waitForConvergence()
  expect(
    await cluster.items.distinct('_id', { '_thor.cause': { $nin: ['first-load', 'sentinel'] } }),
  ).toEqual([1, 2])
  expect(cluster.getAlarms()).toMatchObject([{ alarm: 'clock-step', source: 'main', view: 'item' }])
  expect((await scrapeMetrics(node))('thor_clock_corrections_total')).toBe(4)
})

test('a jump that no worker saw is corrected, also after a partial rebuild of the document', async () => {
  const cluster = await createClusterWithMovableClock()
  const node = await cluster.start({ roles: ['router', 'host', 'api'] })
  const worker = await cluster.start({ roles: ['worker'] })
  await node.waitUntilReady()
  await worker.stop()

  await cluster.setClockOffset('9 hours')
  await cluster.sql("update item set name = 'renamed' where id in (1, 2)")
  await waitForDisplayedItem(node, 1, NOT_FOUND)
  await waitForDisplayedItem(node, 2, { amount: null })
  await cluster.setClockOffset('0')
  await cluster.sql('update item set seller_id = 3 - seller_id where id = 2')
  await waitUntil(async () => expect((await cluster.findDocument(2)).seller.name).toBe('seller 1'))
  expect((await cluster.findDocument(2)).amount).toBeNull()

  await cluster.start({ roles: ['worker'] })
  await waitForDisplayedItem(node, 1, { name: 'renamed' })
  await waitForDisplayedItem(node, 2, { amount: '700' })
})

test("documents follow a clock that jumps back, and it does not shorten a tombstone's retention", async () => {
  const cluster = await createClusterWithMovableClock()
  const node = await cluster.start()
  await node.waitUntilReady()
  await cluster.setClockOffset('-30 days')
  await requestHighwayRebuild(node, [999])
  expect(Number((await cluster.findDocument(999))._thor.expiresAt)).toBeGreaterThan(Date.now() + 6 * DAY_MS)
  await waitForDisplayedItem(node, 3, { name: expect.any(String) })

  await cluster.setClockOffset('0')
  await waitForDisplayedItem(node, 3, NOT_FOUND)
  await cluster.waitForConvergence()
})
