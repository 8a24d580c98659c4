import { afterAll, beforeAll, expect, test } from 'vitest'
import { getActorReport, requestHighwayRebuild } from '../../support/cluster/ops-client.ts'
import { createItemCluster } from '../../support/fixtures/item-cluster.ts'
import { defineItemView } from '../../support/fixtures/item-view.ts'
import { waitUntil } from '../../support/wait-until.ts'

const itemView = defineItemView()
  .derive('name', ['core'], ({ core }) => core.name)
  .output('items', { fields: ['name', 'price'], history: { fields: ['name'] } })
  .output('item_sellers', { fields: ['seller'] })

let cluster
let node
beforeAll(async () => {
  cluster = await createItemCluster({ views: [itemView] })
  node = await cluster.start()
  await node.waitUntilReady()
})
afterAll(() => cluster?.close())

const getChangedFields = async (id) => (await requestHighwayRebuild(node, [id])).body.result[0].changed

test.each([
  [1, 'an edited value', { $set: { 'price.amount': -1 } }, ['price']],
  [2, 'a removed field', { $unset: { name: '' } }, ['name']],
  [3, 'an added field', { $set: { note: 'by hand' } }, ['note']],
  [4, 'a lost stamp', { $unset: { _thor: '' }, $set: { name: 'wrong' } }, ['name', '_thor']],
  [5, 'a stamp that hides it', { $set: { '_thor.live': false } }, ['_thor']],
  [
    6,
    'the fields of another definition',
    {
      $set: { '_thor.definition': '0-old', '_thor.revision': 'old', '_thor.digests': [1, 2, 3], retired: 1 },
    },
    ['retired'],
  ],
])('the repair of document %i, with %s, reports the fields that changed', async (id, _, update, changed) => {
  await cluster.items.updateOne({ _id: id }, update)
  expect(await getChangedFields(id)).toEqual(changed)
  expect((await getActorReport(node, id)).rebuilds[0]).toMatchObject({ cause: 'highway', changed })
  expect(await getChangedFields(id)).toEqual([])
})

test("a repair is reported although another output's conflict repeats the rebuild", async () => {
  await cluster.items.updateOne({ _id: 7 }, { $set: { name: 'wrong' } })
  await cluster.db.collection('item_sellers').deleteOne({ _id: 7 })
  expect((await getChangedFields(7)).sort()).toEqual(['name', 'seller'])
})

test('the history records an edit and its repair', async () => {
  const { name } = await cluster.findDocument(8)
  const waitForNames = (names) =>
    waitUntil(async () => {
      const { items } = (await node.get('/v1/items/8/history')).body
      expect(items.map(({ values }) => values.name)).toEqual(names)
    })
  await waitForNames([name])
  await cluster.items.updateOne({ _id: 8 }, { $set: { name: 'wrong' } })
  await requestHighwayRebuild(node, [8])
  await waitForNames([name, 'wrong', name])
})
