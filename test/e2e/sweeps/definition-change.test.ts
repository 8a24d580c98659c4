import { afterAll, beforeAll, expect, test } from 'vitest'
import { view } from '../../../actors/index.ts'
import { compileViews } from '../../../actors/view/config.ts'
import { createItemCluster } from '../../support/fixtures/item-cluster.ts'
import { defineItemView, source } from '../../support/fixtures/item-view.ts'
import { waitUntil } from '../../support/wait-until.ts'

const ITEM_COUNT = 60
const originalView = defineItemView().output('items', { fields: ['price'] })
const compileViewsWithTax = (version) =>
  compileViews({
    views: [
      defineItemView({ version })
        .one('tax', source, {
          load: (db, keys) =>
            db.selectFrom('price').where('item_id', 'in', keys).select(['item_id as key', 'amount as base']),
          dirty: (on) => [on('price').key('item_id')],
        })
        .output('items', { fields: ['price', 'tax'] }),
    ],
  })

let cluster
let api
let oldNode

beforeAll(async () => {
  cluster = await createItemCluster({ itemCount: ITEM_COUNT, views: [originalView] })
  oldNode = await cluster.start()
  api = await cluster.start({ roles: ['api'] })
  await api.waitUntilReady()
})
afterAll(() => cluster?.close())

const countTaxedItems = () => cluster.items.countDocuments({ tax: { $exists: true } })
const getFullSweep = () => api.thor.services.sweeps.get('load/item')
const getVersionWarnings = () => cluster.logs.filter(({ msg }) => msg.includes('Increase the version'))
const expectAllServed = async () => {
  const keys = Array.from({ length: ITEM_COUNT }, (_, index) => index + 1)
  const responses = await Promise.all(keys.map((key) => api.get(`/v1/items/${key}`)))
  expect(responses.filter(({ status }) => status !== 200)).toEqual([])
}

test('a new version is swept once every process has it, and can be rolled back halfway', async () => {
  const newNode = await cluster.start({ views: compileViewsWithTax(2), variables: { THOR_SWEEP_RATE: '4' } })
  await waitUntil(async () =>
    expect(await cluster.db.collection('_thor.loads').findOne()).toMatchObject({ definition: null }),
  )
  await cluster.sql('update price set amount = 7 where item_id > 50')
  await waitUntil(async () => expect(await cluster.items.countDocuments({ 'price.amount': 7 })).toBe(10))
  expect(await getFullSweep()).toMatchObject({ state: 'done', cause: 'first-load' })

  await oldNode.stop()
  await waitUntil(async () => expect((await getFullSweep()).pass?.processedCount).toBeGreaterThan(1))
  await api.post('/ops/sweeps/load%2Fitem/pause')
  expect(await countTaxedItems()).toBeGreaterThan(1)
  expect(await countTaxedItems()).toBeLessThan(ITEM_COUNT)
  await expectAllServed()

  oldNode = await cluster.start()
  await newNode.stop()
  await api.post('/ops/sweeps/load%2Fitem/resume')
  await cluster.waitForConvergence()
  expect(await countTaxedItems()).toBe(0)
  await expectAllServed()
  expect(getVersionWarnings()).toEqual([])
})

test('a definition that changed under the same version is swept, with a warning', async () => {
  await oldNode.stop()
  const views = compileViewsWithTax(1)
  await cluster.start({ views })
  await cluster.waitForConvergence(views)
  expect(await countTaxedItems()).toBe(ITEM_COUNT)
  expect(getVersionWarnings()).toMatchObject([{ level: 40, msg: expect.stringContaining('is still 1') }])
})

test('a backfill completes although one worker lacks its view', async () => {
  const otherView = view('other', { version: 1 })
    .root('core', source, {
      load: (db, keys) => db.selectFrom('seller').where('id', 'in', keys).select('id as key'),
      dirty: (on) => [on('seller').key('id')],
    })
    .output('others', { fields: ['core'] })
  await cluster.start({ roles: ['worker'], views: compileViews({ views: [otherView] }) })
  // This rate gives one page per key, so both workers receive the job.
  const { body } = await api.post('/ops/sweeps', { view: 'item', to: 8, rate: 4 })
  await waitUntil(async () =>
    expect((await api.get(`/ops/sweeps/${body.id}`)).body).toMatchObject({ state: 'done', done: 8 }),
  )
})
