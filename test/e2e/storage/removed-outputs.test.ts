import { expect, onTestFinished, test } from 'vitest'
import { postgres, view } from '../../../actors/index.ts'
import { compileViews } from '../../../actors/view/config.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const main = postgres('main')
const defineView = (version) =>
  view('item', { version })
    .root('core', main, {
      load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select(['id as key', 'price']),
      dirty: (on) => [on('item').key('id')],
    })
    .output('items', { fields: ['core'] })

test('an output that was removed, dropped and added again is loaded without an alarm', async () => {
  const cluster = await createCluster({ views: [defineView(1).output('cards', { fields: ['core'] })] })
  onTestFinished(() => cluster.close())
  await cluster.sql.main('create table item (id int primary key, price int); insert into item values (1, 5)')
  let node = await cluster.start()
  await node.waitUntilReady()

  await node.stop()
  node = await cluster.start({ views: compileViews({ views: [defineView(2)] }) })
  await waitUntil(async () =>
    expect(await cluster.db.collection('_thor.loads').distinct('loaded')).toEqual(['items']),
  )
  await cluster.db.collection('cards').drop()

  await node.stop()
  node = await cluster.start()
  await node.waitUntilReady()
  expect((await node.get('/v1/cards/1')).body).toEqual({ key: '1', core: { price: 5 } })
  expect(cluster.getLostChangeAlarms()).toEqual([])
})
