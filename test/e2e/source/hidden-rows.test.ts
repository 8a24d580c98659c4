import { expect, test } from 'vitest'
import { createItemClusterForTest, waitForDisplayedItem } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

/** Starts a cluster whose role neither owns the tables nor bypasses row-level security. */
async function startUnprivilegedCluster() {
  const cluster = await createItemClusterForTest({
    variables: { THOR_RETRY_DELAY_MS: '1', THOR_MAX_RETRIES: '1' },
  })
  const role = cluster.namespace
  await cluster.sql(`create role ${role} login replication;
    grant select on all tables in schema public to ${role};
    create publication ${cluster.slot} for table item, price, seller`)
  const url = Object.assign(new URL(cluster.urls.main), { username: role })
  const thor = await cluster.start({ variables: { THOR_SOURCE_MAIN_URL: url.href } })
  await thor.waitUntilReady()
  return { cluster, thor, role }
}

test.for([
  {
    cause: 'row-level security',
    breakSql: 'alter table item enable row level security',
    fixSql: 'alter role :role bypassrls',
    message: /row-level security/,
  },
  {
    cause: 'a revoked grant',
    breakSql: 'revoke select on item from :role',
    fixSql: 'grant select on item to :role',
    message: /permission denied/,
  },
  {
    cause: 'a search_path that finds other tables',
    breakSql: `create schema staging;
      create table staging.item (like item including all);
      grant usage on schema staging to :role;
      grant select on staging.item to :role;
      alter role :role set search_path = staging, public;
      select pg_terminate_backend(pid, 5000) from pg_stat_activity where usename = ':role'`,
    fixSql: 'alter role :role reset search_path',
    message: /THOR_SOURCE_MAIN_URL .* schema of the table item is "staging"/,
  },
])(
  '$cause is an outage that keeps every document, until it is fixed',
  async ({ breakSql, fixSql, message }) => {
    const { cluster, thor, role } = await startUnprivilegedCluster()
    for (const statement of breakSql.split(';')) await cluster.sql(statement.replaceAll(':role', role))
    await cluster.sql(`update item set name = 'renamed' where id <= 5;
    update price set amount = 5 where item_id <= 5;
    update seller set name = 'renamed' where id = 2`)

    await waitUntil(async () =>
      expect(JSON.stringify((await thor.get('/ops/health')).body).replaceAll('\\', '')).toMatch(message),
    )
    const intactFilter = { '_thor.live': true, '_thor.owed': { $exists: false } }
    expect(await cluster.items.countDocuments(intactFilter)).toBe(20)

    await cluster.sql(fixSql.replaceAll(':role', role))
    await waitForDisplayedItem(thor, 5, { price: { amount: 5 } })
    await waitForDisplayedItem(thor, 20, { seller: { name: 'renamed' } })
    await cluster.waitForConvergence()
    expect(await cluster.items.countDocuments(intactFilter)).toBe(20)
    expect(cluster.getLostChangeAlarms()).toEqual([])
  },
)
