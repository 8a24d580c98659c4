import { expect, test } from 'vitest'
import { scrapeMetrics } from '../../support/cluster/metrics.ts'
import { requestHighwayRebuild } from '../../support/cluster/ops-client.ts'
import { createItemClusterForTest } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

test('thor_removals_total starts at 0 for every output, and counts each removed document once', async () => {
  const cluster = await createItemClusterForTest({ variant: 'labels' })
  await cluster.sql('update item set listed = false where id = 20')
  const node = await cluster.start()
  await node.waitUntilReady()
  const getRemovalCounts = async () => {
    const sumMetric = await scrapeMetrics(node)
    return ['items', 'labels'].map((output) => sumMetric('thor_removals_total', { view: 'item', output }))
  }
  expect(await getRemovalCounts()).toEqual([0, 0])

  await cluster.sql('update item set listed = false where id <= 5')
  await waitUntil(async () => expect(await getRemovalCounts()).toEqual([5, 5]))
  await requestHighwayRebuild(node, [1, 6, 20, 999])
  expect(await getRemovalCounts()).toEqual([5, 5])
})
