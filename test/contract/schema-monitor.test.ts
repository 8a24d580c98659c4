import pg from 'pg'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { debezium, postgres, sql, view } from '../../actors/index.ts'
import { compileViews } from '../../actors/view/config.ts'
import { createPostgresConnector } from '../../runtime/adapters/postgres/connector.ts'
import { createChangeCapture } from '../../runtime/change-capture/change-capture.ts'
import { createDatabase } from '../support/cluster/servers.ts'
import { createMemoryServices } from '../support/memory-services.ts'
import { silentEnvironment as env } from '../support/silent-environment.ts'

// Every router of a topic source compares the catalog, so two connectors stand for two routers.
const source = postgres('main', { changes: debezium({ topicPrefix: 'absent', slot: false }) })
const item = view('item', { version: 1 })
  .root('core', source, {
    load: (_, keys) => sql`select id as key, id::label from item where id in ${keys}`,
    dirty: (on) => [
      on('item').key('id'),
      on('item').via('id', (_, ids) => sql`select id as key from link where parent in ${ids}`),
    ],
  })
  .output('items', { fields: ['core'] })
const views = compileViews({ views: [item] })

let client
let first
let second
let checkpoint = {}

beforeAll(async () => {
  const url = await createDatabase()
  client = new pg.Client(url)
  await client.connect()
  await client.query(`
    create table item (id bigint primary key, name text) partition by range (id);
    create table link (id bigint primary key, parent bigint);
    create type label as (value text);
    create function to_label(bigint) returns label immutable language sql as $$select row('a')::label$$;
    create function to_other(bigint) returns label immutable language sql as $$select row('b')::label$$;
    create cast (bigint as label) with function to_label`)
  const createConnector = () => createPostgresConnector({ env, source, views, url, namespace: 'thor' })
  first = createConnector()
  second = createConnector()
  // The second comparison finds the catalog version of the objects that the first one discovered.
  for (const connector of [first, first, second, second]) await compare(connector)
})
afterAll(() => Promise.all([client?.end(), first?.close(), second?.close()]))

/** Compares `state` with the shared checkpoint, and replaces that. */
async function compare(connector, state = connector.changeSource.inspect()) {
  const { coverage, compare: compareState } = await state
  const { layout, schema, changes, queryErrors } = await compareState(checkpoint)
  checkpoint = { coverage, layout, schema }
  return { causes: changes.map(({ cause }) => cause), queryErrors }
}

test('a replaced cast is detected', async () => {
  await client.query('drop cast (bigint as label); create cast (bigint as label) with function to_other')
  expect((await compare(first)).causes).toContainEqual(expect.stringContaining('to_other'))
  expect((await compare(second)).causes).toEqual([])
})

test('a partition that another router recorded first does not count as dropped', async () => {
  const state = await first.changeSource.inspect()
  await client.query('create table item_1 partition of item for values from (0) to (10)')
  expect((await compare(second)).causes).toEqual([])
  expect((await compare(first, state)).causes).toEqual([])
})

test("the query checks do not wait for a migration's lock", async () => {
  await client.query('alter table item add note text')
  await client.query('begin; lock table link')
  const { causes } = await compare(first).finally(() => client.query('rollback'))
  expect(causes).toEqual([])
}, 10_000)

test('an audit waits until a router has recorded a schema change', async () => {
  const services = createMemoryServices({ env })
  const topicConsumer = { createCatchUpCheck: async () => async () => true }
  const capture = createChangeCapture(second, { ...services, topicConsumer })
  async function recordSchema() {
    await compare(first)
    await services.checkpoints.resetPositions('schema:main', new Map([['schema', checkpoint.schema]]))
  }
  await recordSchema()
  await client.query(
    "create or replace function to_other(bigint) returns label immutable language sql as $$select row('c')::label$$",
  )
  const isCaughtUp = await capture.createCatchUpCheck()
  expect(await isCaughtUp()).toBe(false)
  await recordSchema()
  expect(await isCaughtUp()).toBe(true)
})
