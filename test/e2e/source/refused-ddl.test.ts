import { afterAll, beforeAll, expect, test } from 'vitest'
import { postgres, view } from '../../../actors/index.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const item = view('item', { version: 1 })
  .root('core', postgres('main'), {
    load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select(['id as key', 'name', 'state']),
    dirty: (on) => [on('item').key('id')],
  })
  .output('items', { fields: ['core'] })

let cluster
let thor
const sql = (text) => cluster.sql.main(text)
const getHealth = async () => (await thor.get('/ops/health')).text
const waitForItem = (expected) =>
  waitUntil(async () => expect((await thor.get('/v1/items/1')).body.core).toMatchObject(expected))
const refuseCommand = (tag) =>
  sql(`create event trigger guard on ddl_command_start when tag in ('${tag}') execute function refuse()`)

beforeAll(async () => {
  cluster = await createCluster({ views: [item] })
  await sql(`
    create type state as enum ('new');
    create table item (id bigint primary key, name text, state state);
    insert into item values (1, 'kettle', 'new');
    create function refuse() returns event_trigger language plpgsql as $$begin raise 'DDL is frozen'; end$$`)
  thor = await cluster.start()
  await thor.waitUntilReady()
})
afterAll(() => cluster?.close())

test('if the source refuses temporary views, changes flow, and a schema change is swept once it allows them', async () => {
  await refuseCommand('CREATE VIEW')
  await sql("alter type state rename value 'new' to 'mint'")
  await waitUntil(async () => expect(await getHealth()).toMatch(/queries of main.*DDL is frozen/))
  await sql("insert into item values (2, 'toaster', null)")
  await waitUntil(async () => expect((await thor.get('/v1/items/2')).status).toBe(200))

  await sql('drop event trigger guard')
  await waitForItem({ state: 'mint' })
  await waitUntil(async () => expect(await getHealth()).not.toMatch(/DDL is frozen/))
})

test('if the source refuses the temporary operator, a schema change is swept and changes flow', async () => {
  await refuseCommand('CREATE OPERATOR')
  await sql("alter type state rename value 'mint' to 'boxed'")
  await waitForItem({ state: 'boxed' })
  await sql("update item set name = 'urn'")
  await waitForItem({ name: 'urn' })
  expect(await getHealth()).toMatch(/queries of main.*CREATE OPERATOR.*DDL is frozen/)
  expect(cluster.logs.filter(({ part }) => part === 'changes of main')).toEqual([])
})
