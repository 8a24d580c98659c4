import { expect, test } from 'vitest'
import { createItemCluster } from '../support/fixtures/item-cluster.ts'
import { waitUntil } from '../support/wait-until.ts'

const MINUTE_MS = 60_000

test('one transaction that updates a million rows passes through a small heap', async () => {
  const [itemCount, rowCount] = [20_000, 1_000_000]
  const cluster = await createItemCluster({ variant: 'options', itemCount })
  try {
    // The old and new rows total 400 MB of text, and the heap is limited to 192 MB.
    await cluster.sql(`create table option_high partition of option for values from (1000) to (maxvalue);
      alter table option_high replica identity full;
      alter table option add padding text;
      insert into option select 999 + n, 1 + n % ${itemCount}, repeat('x', 200) from generate_series(1, ${rowCount}) n;
      create index on option (item_id);
      analyze`)
    const thor = await cluster.spawn({
      variables: { NODE_OPTIONS: '--max-old-space-size=192', THOR_MAX_ACTORS: '5000' },
    })
    await waitUntil(async () => expect((await thor.get('/readyz')).status).toBe(200), 4 * MINUTE_MS)

    await cluster.sql(`update option set item_id = 1 + item_id % ${itemCount}`)
    const lsn = await cluster.getWalEndLsn()
    await waitUntil(async () => expect(await cluster.hasSlotPassed(lsn)).toBe(true), 8 * MINUTE_MS)
    await cluster.waitForConvergence()
    expect((await thor.get('/healthz')).body).toMatchObject({ status: 'ok' })
  } finally {
    await cluster.close()
  }
})
