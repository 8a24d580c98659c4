import { afterAll, beforeAll, expect, test } from 'vitest'
import { debezium, postgres, view } from '../../../actors/index.ts'
import { compileViews } from '../../../actors/view/config.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const createView = (sourceOptions = {}) =>
  view('item', { version: 1 })
    .root('core', postgres('main', sourceOptions), {
      load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select(['id as key', 'name']),
      dirty: (on) => [on('item').key('id')],
    })
    .output('items', { fields: ['core'] })

let cluster
let thor
const waitForName = (key, name) =>
  waitUntil(async () => expect((await thor.get(`/v1/items/${key}`)).body.core).toEqual({ name }))

beforeAll(async () => {
  cluster = await createCluster({ views: [createView()] })
  await cluster.sql.main(
    "create table item (id bigint primary key, name text); insert into item values (1, 'a')",
  )
  thor = await cluster.start()
  await thor.waitUntilReady()
})
afterAll(() => cluster?.close())

test('a switch from the slot to change topics sweeps the changes that neither delivered', async () => {
  await thor.stop()
  await cluster.sql.main("update item set name = 'b'")
  const changes = debezium({ topicPrefix: 'absent', slot: false })
  thor = await cluster.start({ views: compileViews({ views: [createView({ changes })] }) })
  await waitForName(1, 'b')
})

test('a switch back sweeps the changes that the publication omitted in between', async () => {
  await thor.stop()
  const publication = `${cluster.namespace}_main`
  await cluster.sql.main(`alter publication ${publication} drop table item`)
  // Another key, because the slot still delivers the earlier update of key 1.
  await cluster.sql.main("insert into item values (2, 'c')")
  thor = await cluster.start()
  await waitForName(2, 'c')
})
