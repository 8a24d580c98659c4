import { expect, onTestFinished, test, vi } from 'vitest'
import { postgres, service, view } from '../../actors/index.ts'
import { compileViews } from '../../actors/view/config.ts'
import { waitUntilSettled } from '../../api/testing/idle-detector.ts'
import { openEmbedded } from '../../runtime/process/profiles/embedded.ts'
import { Thor } from '../../runtime/process/thor.ts'
import { startBackfill } from '../../runtime/sweeps/backfill.ts'
import { Barrier, intercept } from '../support/faults/intercept.ts'
import { silentEnvironment } from '../support/silent-environment.ts'
import { waitUntil } from '../support/wait-until.ts'

const AUDIT_OPTIONS = { sample: 100, repair: false }
const ITEM_COUNT = 20

/** Three views of one table, each with a section that `loadStock` loads from a service. */
async function startThor(loadStock = async (_keys) => {}, stockOptions = {}) {
  const warehouse = service('warehouse', { timeoutMs: 600_000, concurrency: 100 })
  const defineView = (name) =>
    view(name, { version: 1 })
      .root('core', postgres('main'), {
        load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select('id as key'),
        dirty: (on) => [on('item').key('id')],
      })
      .one('stock', warehouse, { load: (keys) => loadStock(keys).then(() => []), ...stockOptions })
      .output(`${name}_items`, { fields: ['core', 'stock'] })
  const views = compileViews({ views: ['first', 'second', 'third'].map(defineView) })
  const embedded = await openEmbedded(silentEnvironment, views)
  await embedded.script(
    `create table item (id int primary key); insert into item select generate_series(1, ${ITEM_COUNT})`,
  )
  const thor = new Thor(embedded.ports, views, { partitions: 1, auditRate: 0 })
  await thor.start('embedded')
  onTestFinished(() => thor.stop().then(embedded.close))
  await waitUntilSettled(thor.services, 30_000)
  return thor.services
}

const waitUntilDone = (sweeps, id) =>
  waitUntil(async () => expect((await sweeps.get(id)).state).toBe('done'), 20_000)

test('repeated attempts of an audit share one probe of a source that is down', async () => {
  const recovery = Promise.withResolvers()
  let isDown = false
  let blockedProbeCount = 0
  let isProbing = () => false
  const { views, audits, sweeps, health } = await startThor(async () => {
    if (!isDown) return
    if (!isProbing()) throw new Error('The warehouse is down.')
    blockedProbeCount++
    await recovery.promise
  })
  isProbing = () => health.getFailures().some(({ part }) => part === 'source warehouse of first')
  let attemptCount = 0
  intercept(audits, 'auditPage', (auditPage) => auditPage().finally(() => attemptCount++))

  isDown = true
  const id = await audits.start(views[0], AUDIT_OPTIONS)
  await waitUntil(() => expect(attemptCount).toBeGreaterThan(4), 20_000)
  expect(blockedProbeCount).toBe(1)

  isDown = false
  recovery.resolve()
  await waitUntilDone(sweeps, id)
})

test("audits that wait for the cluster leave a job slot for another view's sweep", async () => {
  const services = await startThor()
  const { views, audits, sweeps } = services
  const barrier = new Barrier()
  barrier.close()
  intercept(audits, 'auditPage', (auditPage) => barrier.pass().then(auditPage))
  const auditIds = await Promise.all(views.slice(0, 2).map((view) => audits.start(view, AUDIT_OPTIONS)))
  try {
    await barrier.waitUntilBlocked()
    await waitUntilDone(sweeps, await startBackfill(services, views[2], {}))
  } finally {
    barrier.open()
  }
  for (const id of auditIds) await waitUntilDone(sweeps, id)
})

test('an audit is requeued while its view has a load, and then finds no drift', async () => {
  const barrier = new Barrier()
  const { views, audits, sweeps } = await startThor(() => barrier.pass())
  let postponedCount = 0
  intercept(audits, 'runIfReady', async (runIfReady) => {
    const result = await runIfReady()
    if (result === undefined) postponedCount++
    return result
  })

  barrier.close()
  const load = {
    id: 'load/first',
    view: 'first',
    cause: 'recovery',
    selector: { kind: 'all' },
    sections: null,
  }
  await sweeps.start([{ ...load, lane: 'backfill', rate: null }])
  const id = await audits.start(views[0], AUDIT_OPTIONS)
  try {
    await waitUntil(() => expect(postponedCount).toBeGreaterThan(1), 20_000)
  } finally {
    barrier.open()
  }
  await waitUntilDone(sweeps, id)
  expect(await audits.listResults(views[0])).toMatchObject([{ checked: ITEM_COUNT, findings: [] }])
})

test('postponing an audit does not clear its failure', async () => {
  const { views, audits, health } = await startThor()
  let attemptCount = 0
  intercept(audits, 'runIfReady', async () => {
    if (attemptCount++ === 0) throw new Error('Timed out.')
  })
  await audits.start(views[0], AUDIT_OPTIONS)
  await waitUntil(() => expect(attemptCount).toBeGreaterThan(2), 20_000)
  expect(health.getFailures()).toMatchObject([{ part: 'backfill sweeps' }])
})

test('an audit does not load a scheduled section, which it would not compare', async () => {
  const loadStock = vi.fn(async () => {})
  const { views, audits, sweeps } = await startThor(loadStock, { refresh: '0 0 1 1 *' })
  expect(loadStock).toHaveBeenCalled()
  loadStock.mockClear()
  await waitUntilDone(sweeps, await audits.start(views[0], AUDIT_OPTIONS))
  expect(await audits.listResults(views[0])).toMatchObject([{ checked: ITEM_COUNT, findings: [] }])
  expect(loadStock).not.toHaveBeenCalled()
})
