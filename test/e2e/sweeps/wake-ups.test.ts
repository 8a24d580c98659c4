import { afterEach, expect, test } from 'vitest'
import { CronScheduler, getRefreshSchedules } from '../../../runtime/sweeps/cron-scheduler.ts'
import { createShopCluster } from '../../support/cluster/cluster.ts'
import { intercept } from '../../support/faults/intercept.ts'
import { createItemCluster } from '../../support/fixtures/item-cluster.ts'
import { defineItemView, source } from '../../support/fixtures/item-view.ts'
import { waitUntil } from '../../support/wait-until.ts'

let cluster
afterEach(async () => {
  await cluster?.close()
  cluster = undefined
})

test('wake-ups apply a coupon that starts while Thor is stopped and ends after a restart', async () => {
  cluster = await createShopCluster({ products: 5 })
  const firstNode = await cluster.start()
  await firstNode.waitUntilReady()
  const getFinalPrice = async (node) => (await node.get('/v1/products/1')).body.price.final
  // A slow machine can miss the coupon's validity period, so retry with a longer one.
  let node = firstNode
  for (let seconds = 2; ; seconds *= 2) {
    const [{ starts_at, ends_at }] = await cluster.sql.catalog(
      `update coupon set starts_at = now() + $1 * interval '1 s', ends_at = now() + $1 * interval '2.5 s'
       where coupon_no = 1 returning starts_at, ends_at`,
      [seconds],
    )
    const getStamp = async () => (await cluster.db.collection('products').findOne({ _id: 1n }))._thor
    await waitUntil(async () =>
      expect((await getStamp()).wakeAt >= starts_at || new Date() > ends_at).toBe(true),
    )
    const priceBefore = await getFinalPrice(node)
    await node.stop()
    const stoppedInTime = new Date() < starts_at
    await waitUntil(() => expect(new Date() > starts_at).toBe(true))
    node = await cluster.start()
    let priceDuring
    await waitUntil(async () => {
      priceDuring = await getFinalPrice(node)
      expect(priceDuring === 27_000 || new Date() > ends_at).toBe(true)
    })
    if (!stoppedInTime || priceDuring !== 27_000) {
      expect(seconds).toBeLessThan(16)
      continue
    }
    expect(priceBefore).toBe(30_000)
    await waitUntil(async () => expect(await getFinalPrice(node)).toBe(30_000))
    expect(await getStamp()).toMatchObject({ cause: 'wake-up' })
    expect((await getStamp()).writtenAt >= ends_at).toBe(true)
    return
  }
})

const defineRankedView = (refresh) =>
  defineItemView()
    .one('rank', source, {
      load: (db, keys) => db.selectFrom('rank').where('id', 'in', keys).select(['id as key', 'score']),
      dirty: () => [],
      refresh,
    })
    .output('items', { fields: ['price', 'rank'] })

async function startRankedCluster(refresh) {
  cluster = await createItemCluster({ views: [defineRankedView(refresh)] })
  await cluster.sql('create table rank as select id, 1 as score from item')
  const node = await cluster.start()
  await node.waitUntilReady()
  return node
}

test('a section with no change capture is read again on its schedule', async () => {
  await startRankedCluster('* * * * * *')
  await cluster.sql('update rank set score = 2')
  await waitUntil(async () => expect(await cluster.items.countDocuments({ 'rank.score': 2 })).toBe(20))
  expect((await cluster.findDocument(1))._thor.cause).toBe('refresh')
})

test('ticks missed during downtime cause one sweep, regardless of the number of workers', async () => {
  const node = await startRankedCluster('0 0 1 1 *')
  const { env, store, sweeps, options } = node.thor.services
  const id = 'refresh/item/rank'
  await waitUntil(async () => expect(await sweeps.get(id)).toMatchObject({ state: 'done', result: null }))
  await cluster.sql('update rank set score = 2')
  await node.post('/ops/audits/item')
  await waitUntil(async () =>
    expect((await node.get('/ops/audits/item')).body).toMatchObject({ differing: 0 }),
  )

  let requestedCount = 0
  intercept(sweeps, 'restart', async (restart) => {
    const isRequested = await restart()
    if (isRequested) requestedCount++
    return isRequested
  })
  await store.records.sweeps.update({ id }, { askedAtMs: Date.now() - 3 * 366 * 86_400_000 })
  const schedules = getRefreshSchedules(cluster.views[0], options.sweepRate)
  const schedulers = [1, 2, 3].map(() => new CronScheduler(env, sweeps, schedules))
  for (const _ of [1, 2]) await Promise.all(schedulers.map((scheduler) => scheduler.startDueSweeps()))
  await cluster.waitForConvergence()
  expect(requestedCount).toBe(1)
})

test.each(['nightly', '61 * * * *', '0 0 31 2 *', '2030-01-01T00:00:00', ''])(
  'the schedule %j is rejected',
  (cron) => {
    expect(() => defineRankedView(cron)).toThrow(/"rank" must be a cron expression/)
  },
)
