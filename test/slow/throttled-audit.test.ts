import { expect, onTestFinished, test } from 'vitest'
import { createItemClusterForTest } from '../support/fixtures/item-cluster.ts'
import { defineItemView, source } from '../support/fixtures/item-view.ts'
import { waitUntil } from '../support/wait-until.ts'

test('the background audit repairs drift while a section with a long minIntervalMs keeps changing', async () => {
  const view = defineItemView()
    .one('counter', source, {
      load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select(['id as key', 'views']),
      dirty: (on) => [on('item', ['views']).key('id')],
      minIntervalMs: 24_000,
    })
    .output('items', { fields: ['price', 'counter'] })
  const cluster = await createItemClusterForTest({ views: [view] })
  const node = await cluster.start()
  await node.waitUntilReady()

  // Staggered windows, so that some deferred signal always holds its offset for most of an interval.
  let hotKeyCount = 0
  const timer = setInterval(() => {
    hotKeyCount = Math.min(hotKeyCount + 0.5, 19)
    cluster.sql('update item set views = views + 1 where id <= $1', [Math.ceil(hotKeyCount)]).catch(() => {})
  }, 600)
  onTestFinished(() => clearInterval(timer))
  await waitUntil(() => expect(hotKeyCount).toBe(19))
  await cluster.items.updateOne({ _id: 20n }, { $set: { 'price.amount': 1 } })
  const startAuditor = () => cluster.start({ roles: ['worker'], variables: { THOR_AUDIT_RATE: '' } })
  await Promise.all([startAuditor(), startAuditor()])

  await waitUntil(async () => {
    const [status] = (await node.get('/ops/audits')).body.audits
    expect(status).toMatchObject({ repairedCount: 1, postponedReason: null })
  }, 110_000)
  expect((await cluster.findDocument(20)).price.amount).toBe(100)
}, 180_000)
