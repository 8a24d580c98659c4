import { afterEach, expect, test } from 'vitest'
import { createItemCluster } from '../support/fixtures/item-cluster.ts'
import { waitUntil } from '../support/wait-until.ts'

let cluster
afterEach(() => cluster?.close())

test('kill -9 during the first load, under load and during a fan-out loses nothing, and sweeps resume', async () => {
  const itemCount = 6000
  cluster = await createItemCluster({
    variant: 'options',
    itemCount,
    variables: { THOR_KAFKA_SESSION_MS: '3000' },
  })
  const sweeps = cluster.db.collection('_thor.sweeps')
  const stopChurn = cluster.startPriceUpdates()
  const node = await cluster.spawn()

  await waitUntil(async () =>
    expect((await sweeps.findOne({ _id: 'load/item' }))?.pass?.done).toBeGreaterThan(0),
  )
  await node.kill()
  const { pass } = await sweeps.findOne({ _id: 'load/item' })
  await node.start()
  await node.waitUntilReady()
  expect((await sweeps.findOne({ _id: 'load/item' })).ended).toMatchObject({
    startedAtMs: pass.startedAtMs,
    done: itemCount,
  })

  await cluster.sql("update seller set name = 'renamed'")
  await waitUntil(async () =>
    expect(await cluster.db.collection('items').findOne({ 'seller.name': 'renamed' })).not.toBeNull(),
  )
  await node.kill()
  await stopChurn()
  expect(await sweeps.countDocuments({ cause: 'fan-out' })).toBeGreaterThan(0)
  await node.start()
  await cluster.waitForConvergence()
  expect(await node.log()).not.toContain('lost-changes')
})
