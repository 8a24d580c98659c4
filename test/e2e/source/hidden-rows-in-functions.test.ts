import { expect, test } from 'vitest'
import { sql } from '../../../actors/index.ts'
import { createItemClusterForTest, waitForDisplayedItem } from '../../support/fixtures/item-cluster.ts'
import { defineItemView, source } from '../../support/fixtures/item-view.ts'
import { waitUntil } from '../../support/wait-until.ts'

const view = defineItemView()
  .one('tax', source, {
    load: (_, keys) =>
      sql`select item_id as key, get_tax(amount) as amount from price where item_id in ${keys}`,
    dirty: (on) => [on('price').key('item_id')],
  })
  .output('items', { fields: ['tax'] })

test('row-level security on a table that only a function reads is an outage, and makes no dead letter', async () => {
  const cluster = await createItemClusterForTest({
    views: [view],
    variables: { THOR_RETRY_DELAY_MS: '1', THOR_MAX_RETRIES: '1' },
  })
  const role = cluster.namespace
  await cluster.sql(`create table tax_rate as select 10 as percent;
    create function get_tax(amount int) returns int stable language plpgsql
      as 'begin return amount * (select percent from tax_rate) / 100; end';
    create role ${role} login replication;
    grant select on all tables in schema public to ${role};
    create publication ${cluster.slot} for table item, price, seller`)
  const url = Object.assign(new URL(cluster.urls.main), { username: role })
  const thor = await cluster.start({ variables: { THOR_SOURCE_MAIN_URL: url.href } })
  await thor.waitUntilReady()

  await cluster.sql(
    'alter table tax_rate enable row level security; update price set amount = 200 where item_id = 1',
  )
  await waitUntil(async () => expect((await thor.get('/ops/health')).text).toMatch(/row-level security/))
  expect((await cluster.findDocument(1)).tax).toEqual({ amount: 10 })
  expect(await cluster.items.countDocuments({ '_thor.owed': { $exists: true } })).toBe(0)

  await cluster.sql('alter table tax_rate disable row level security')
  await waitForDisplayedItem(thor, 1, { tax: { amount: 20 } })
})
