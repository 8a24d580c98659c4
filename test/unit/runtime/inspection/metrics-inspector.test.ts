import { expect, test } from 'vitest'
import { intercept } from '../../../support/faults/intercept.ts'
import { createMemoryServices } from '../../../support/memory-services.ts'

test('the cluster metrics warn about each role that no process has', async () => {
  const { store, peers, membership, metricsInspector } = createMemoryServices()
  const host = { id: 'other', address: 'http://other', roles: ['host'], partitions: [], seenAtMs: Date.now() }
  await store.records.members.upsert([{ id: host.id, set: host }])
  intercept(peers, 'getMetricsSnapshot', async () => host)
  await membership.join('http://worker')
  const { warnings } = await metricsInspector.getClusterMetrics()
  expect(warnings).toEqual([expect.stringContaining('No router is running')])
})
