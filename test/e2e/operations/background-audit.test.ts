import { describe, expect, test } from 'vitest'
import { createItemCluster, waitForDisplayedItem } from '../../support/fixtures/item-cluster.ts'
import { defineItemView } from '../../support/fixtures/item-view.ts'
import { waitUntil } from '../../support/wait-until.ts'

/** Starts a cluster with the background audit at `rate`, or at its default rate. */
async function startCluster({ onTestFinished }, { rate = '', ...options }) {
  const cluster = await createItemCluster({ variables: { THOR_AUDIT_RATE: rate }, ...options })
  onTestFinished(cluster.close)
  const node = await cluster.start()
  await node.waitUntilReady()
  return {
    cluster,
    node,
    getAlarms: () => cluster.logs.filter(({ alarm }) => alarm),
    getStatus: async () => (await node.get('/ops/audits')).body.audits[0],
  }
}

describe.concurrent('the background audit', () => {
  test('repairs documents that were edited, deleted or inserted by hand, under default settings', async (context) => {
    const { cluster, node, getAlarms, getStatus } = await startCluster(context, { itemCount: 1000 })
    await waitForDisplayedItem(node, 990, { price: { amount: 100 } })
    await cluster.items.updateOne({ _id: 990n }, { $set: { 'price.amount': 1 } })
    await cluster.items.deleteOne({ _id: 500n })
    await cluster.items.insertOne({ ...(await cluster.findDocument(3)), _id: 5000n })

    await waitUntil(async () => {
      expect((await cluster.findDocument(990)).price.amount).toBe(100)
      expect(await cluster.findDocument(500)).toMatchObject({ price: { amount: 100 } })
      expect((await cluster.findDocument(5000))._thor.live).toBe(false)
    })
    expect(new Set(getAlarms().map(({ alarm }) => alarm))).toEqual(new Set(['drift']))
    expect(getAlarms().flatMap(({ keys }) => keys)).toEqual(expect.arrayContaining(['500', '990', '5000']))
    await waitUntil(async () =>
      expect(await getStatus()).toMatchObject({
        view: 'item',
        repairedCount: 3,
        lastPass: { done: 1001 },
        lastDrift: { isRepaired: true, finding: { output: 'items' } },
      }),
    )
    await waitUntil(async () =>
      expect((await node.get('/metrics')).text).toMatch(/^thor_drift_timestamp_seconds{view="item"} [1-9]/m),
    )
  })

  test('finds no drift while every key keeps changing', async (context) => {
    const { cluster, getAlarms, getStatus } = await startCluster(context, { itemCount: 150 })
    await cluster.start({ roles: ['worker'] })
    const stopUpdates = cluster.startPriceUpdates()
    const sinceMs = Date.now()
    try {
      await waitUntil(async () =>
        expect(Date.parse((await getStatus()).lastPass?.startedAt)).toBeGreaterThan(sinceMs),
      )
    } finally {
      await stopUpdates()
    }
    expect(getAlarms()).toEqual([])
    expect(await getStatus()).toMatchObject({ lastPass: { done: 150 }, lastDrift: null, sampleFactor: 1 })
  })

  test('widens after drift, and starts a full audit if the drift is widespread', async (context) => {
    const { cluster, node, getStatus } = await startCluster(context, { itemCount: 3000, rate: '2' })
    await cluster.items.insertOne({ _id: 'not a key' })
    await cluster.items.updateMany({ '_thor.live': true }, { $set: { 'price.amount': 1 } })

    const { body: report } = await waitUntil(async () => {
      const response = await node.get('/ops/audits/item')
      expect(response.status).toBe(200)
      return response
    })
    expect(report).toMatchObject({ automatic: true, repair: true, checked: 3000 })
    expect(report.differing + (await getStatus()).repairedCount).toBe(3000)
    expect(await cluster.items.countDocuments({ 'price.amount': 1 })).toBe(0)
    // Only an operator's repair deletes a document that Thor did not write.
    expect(await cluster.items.countDocuments({ _id: 'not a key' })).toBe(1)
  })

  test('deletes a document that Thor wrote under another key type', async (context) => {
    const { cluster } = await startCluster(context, { itemCount: 10 })
    await cluster.items.insertOne({ ...(await cluster.findDocument(3)), _id: 'item-3' })
    await waitUntil(async () => expect(await cluster.items.countDocuments({ _id: 'item-3' })).toBe(0))
    expect(await cluster.items.countDocuments({ '_thor.live': true })).toBe(10)
  })

  test('removes nothing if it would remove more than a fifth of the keys', async (context) => {
    let hiddenSuffixes = /^$/
    const views = [
      defineItemView()
        .liveWhen(['core'], ({ core }) => !hiddenSuffixes.test(core.name))
        .output('items', { fields: ['price'] }),
    ]
    const { cluster, getAlarms, getStatus } = await startCluster(context, { itemCount: 100, views })
    const countLiveDocuments = () => cluster.items.countDocuments({ '_thor.live': true })

    hiddenSuffixes = /[0-4]$/
    await waitUntil(async () => expect((await getStatus()).lastDrift).toMatchObject({ isRepaired: false }))
    expect(getAlarms()[0]).toMatchObject({
      alarm: 'drift',
      msg: expect.stringContaining('thor audit --repair'),
    })
    expect(await countLiveDocuments()).toBe(100)

    hiddenSuffixes = /0$/
    await waitUntil(async () => expect(await countLiveDocuments()).toBe(90))
  })
})
