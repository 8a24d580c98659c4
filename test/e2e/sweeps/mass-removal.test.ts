import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { compileViews } from '../../../actors/view/config.ts'
import { findFreePort } from '../../../deploy/local/free-port.ts'
import { startThor } from '../../../deploy/local/thor.ts'
import {
  createItemClusterForTest,
  ITEM_CONFIG,
  waitForDisplayedItem,
} from '../../support/fixtures/item-cluster.ts'
import { defineItemView, ITEM_VIEWS } from '../../support/fixtures/item-view.ts'
import { waitUntil } from '../../support/wait-until.ts'

const compile = (view) => compileViews({ views: [view] })
const countLive = (cluster) => cluster.items.countDocuments({ '_thor.live': true })
const listCollections = async ({ db }) =>
  (await db.collections()).map(({ collectionName }) => collectionName).sort()

test('a definition that would remove or fail over 20% of the documents is refused, and changes nothing', async () => {
  const cluster = await createItemClusterForTest()
  const thor = await cluster.start()
  await thor.waitUntilReady()
  const startWith = (builder) =>
    cluster.start({
      views: compile(builder.output('added', { fields: ['price'] }).output('items', { fields: ['price'] })),
    })

  await expect(
    startWith(defineItemView({ version: 2 }).liveWhen(['core'], ({ core }) => core.lsited)),
  ).rejects.toThrow(
    /of 20 sampled live documents, 20 would be removed \(such as \d+, .*thor start --allow-removals/,
  )
  await expect(
    startWith(defineItemView({ version: 2 }).liveWhen(['core'], ({ core }) => core.nmae.length > 0)),
  ).rejects.toThrow(/0 would be removed and 20 would fail \(such as .*reading 'length'/)

  expect(await listCollections(cluster)).not.toContain('added')
  expect(await cluster.db.collection('_thor.members').countDocuments()).toBe(1)
  await cluster.sql('update price set amount = 5 where item_id = 1')
  await waitForDisplayedItem(thor, 1, { price: { amount: 5 } })
  expect(await countLive(cluster)).toBe(20)
})

test('--allow-removals adopts the definition, and its other processes then need no flag', async () => {
  const cluster = await createItemClusterForTest()
  await cluster.sql('update price set amount = 0 where item_id > 10')
  const oldNode = await cluster.start()
  await oldNode.waitUntilReady()
  const views = compile(ITEM_VIEWS.edited)
  await expect(cluster.start({ views })).rejects.toThrow('10 would be removed')

  const directory = await mkdtemp(join(tmpdir(), 'thor-test-'))
  onTestFinished(() => rm(directory, { recursive: true }))
  const allowedNode = await startThor({
    port: await findFreePort(),
    logFile: join(directory, 'thor.log'),
    args: ['--config', ITEM_CONFIG, '--roles', 'worker', '--allow-removals'],
    variables: { ...cluster.variables, ITEM_VARIANT: 'edited' },
  })
  onTestFinished(allowedNode.kill)
  await cluster.spawn({ variables: { ITEM_VARIANT: 'edited' } })
  await oldNode.stop()
  await waitUntil(async () => expect(await countLive(cluster)).toBe(10))
})

test('rows that were removed while Thor was down, and a definition within the limit, are not refused', async () => {
  const cluster = await createItemClusterForTest()
  const firstNode = await cluster.start()
  await firstNode.waitUntilReady()
  await firstNode.stop()
  await cluster.sql('delete from item where id > 10; update price set amount = 0 where item_id <= 2')

  const secondNode = await cluster.start()
  await waitUntil(async () => expect(await countLive(cluster)).toBe(10))
  await secondNode.stop()

  await cluster.start({ views: compile(ITEM_VIEWS.edited) })
  await waitUntil(async () => expect(await countLive(cluster)).toBe(8))
})

test('a document that is due for a wake-up is sampled at the time for which it was built', async () => {
  const cluster = await createItemClusterForTest()
  const thor = await cluster.start({ roles: ['router', 'host'] })
  const worker = await cluster.start({ roles: ['worker', 'api'] })
  await worker.waitUntilReady()
  await worker.stop()
  await cluster.sql("update item set ends_at = now() + interval '5 seconds'")
  const countDue = (dueBy) => cluster.items.countDocuments({ '_thor.wakeAt': { $lte: dueBy } })
  await waitUntil(async () => expect(await countDue(new Date())).toBe(20))
  await thor.stop()

  const misspelled = defineItemView({ version: 2 }).liveWhen(['core'], ({ core }) => core.lsited)
  await expect(
    cluster.start({ views: compile(misspelled.output('items', { fields: ['price'] })) }),
  ).rejects.toThrow('of 20 sampled live documents, 20 would be removed')
  await cluster.start({ views: compile(ITEM_VIEWS.edited) })
  await waitUntil(async () => expect(await countLive(cluster)).toBe(0))
})
