import { expect } from 'vitest'
import { waitUntil } from '../support/wait-until.ts'
import { dumpSample } from './sample.ts'
import { stock } from './view.ts'

/** Runs real processes until they have stored every format and left every kind of work unfinished. */
export async function captureSample(cluster) {
  const sql = cluster.sql.main
  const items = cluster.db.collection('items')
  const waitForStamp = (_id, _thor) =>
    waitUntil(async () => expect(await items.findOne({ _id })).toMatchObject({ _thor }))

  const allRoles = await cluster.start({ variables: { THOR_MAX_RETRIES: '1', THOR_RETRY_DELAY_MS: '10' } })
  const { store, broker } = allRoles.thor.services
  await allRoles.waitUntilReady()
  await store
    .getInbox(stock.name)
    .storeNewest([{ key: '8', version: 1n, value: Buffer.from('{"id":8,"left":3}') }])
  await allRoles.post('/ops/highway', { view: 'item', keys: ['8'], wait: true })
  await allRoles.call('PUT', '/ops/pins/item/1', { reason: 'A best seller' })
  await allRoles.post('/ops/audits/item')
  await waitUntil(async () => expect((await allRoles.get('/ops/audits/item')).status).toBe(200))
  await items.updateOne({ _id: 13 }, { $set: { maker: 'edited' } })
  const auditor = await cluster.start({ roles: ['worker'], variables: { THOR_AUDIT_RATE: '' } })
  await waitUntil(async () => expect((await auditor.get('/ops/audits')).body.audits[0].repairedCount).toBe(1))
  await auditor.stop()
  await broker.publish(`${cluster.namespace}.signals`, [{ partition: 0, value: Buffer.from('unreadable') }])
  await sql('update item set listed = false where id = 2; update item set won = 90 where id = 3')
  await sql('update item set won = -1 where id = 4')
  await waitForStamp(4, { owed: { state: 'dead' } })
  const history = cluster.db.collection('items.history')
  await waitUntil(async () => expect(await history.countDocuments()).toBe(16))
  await allRoles.post('/ops/sweeps', { view: 'item', from: '10', rate: 2 })
  const inProgress = { state: 'running', 'pass.done': { $gte: 1 } }
  await waitUntil(async () =>
    expect(await cluster.db.collection('_thor.sweeps').countDocuments(inProgress)).toBe(1),
  )
  await allRoles.stop()

  const withoutWorker = await cluster.start({ roles: ['router', 'host'] })
  await sql('update item set won = -1 where id = 5')
  await waitForStamp(5, { owed: { state: 'retrying' } })
  await withoutWorker.stop()

  const withoutHost = await cluster.start({ roles: ['router', 'api'] })
  await sql("update item set won = 80 where id = 6; update maker set name = 'changed'")
  await withoutHost.post('/ops/highway', { view: 'item', keys: ['2', '4', '8'], reason: 'A complaint' })
  await withoutHost.post('/ops/sweeps', { view: 'item', keys: ['9'] })
  return waitUntil(async () => {
    const sample = await dumpSample(cluster, withoutHost.thor.services.broker)
    expect(sample.topics.signals.at(-1).value).toMatch('"6"')
    expect(Object.values(sample.queues).map((jobs) => jobs.length)).toEqual([1, 1, 1, 2])
    return sample
  })
}
