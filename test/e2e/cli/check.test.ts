import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { jsonArrayFrom, view } from '../../../actors/index.ts'
import { compileViews } from '../../../actors/view/config.ts'
import { SourceConnectors } from '../../../runtime/process/profiles/source-connectors.ts'
import { createCluster, createShopCluster } from '../../support/cluster/cluster.ts'
import {
  CHECK_CASES,
  createItemView,
  createQuery,
  formatDiagnostic,
  mainSource,
  rootSection,
  SCHEMA,
  watchItem,
} from '../../support/fixtures/check-cases.ts'

/** Omits the diagnostics about the publication and the slot, which do not depend on the queries. */
async function getDiagnostics(cluster, views) {
  await using connectors = new SourceConnectors({ variables: cluster.variables, views })
  const checks = (await connectors.connect()).map((connector) => connector.checkConfiguration())
  const diagnostics = await Promise.all(checks)
  return diagnostics.flat().filter(({ problem }) => !/^(The publication|While Thor is stopped)/.test(problem))
}

describe('on a small schema', () => {
  let cluster
  beforeAll(async () => {
    cluster = await createCluster({ views: [createItemView('one', rootSection)] })
    await cluster.sql.main(SCHEMA)
  })
  afterAll(() => cluster?.close())

  const checkView = async (builder) =>
    (await getDiagnostics(cluster, compileViews({ views: [builder] }))).map(formatDiagnostic)

  test.each(CHECK_CASES)('%s', async (_, shape, loadSql, dirty, expected) => {
    expect(await checkView(createItemView(shape, { load: createQuery(loadSql), dirty }))).toEqual(
      expected.map((pattern) => expect.stringMatching(pattern)),
    )
  })

  test('parameters and a nested list pass', async () => {
    const load = (db, keys) =>
      db
        .selectFrom('item')
        .where('id', 'in', keys)
        .where('name', '!=', "it's")
        .select((eb) => [
          'id as key',
          jsonArrayFrom(
            eb.selectFrom('event').whereRef('item_id', '=', 'item.id').select('note').orderBy('day').limit(3),
          ).as('notes'),
        ])
    const dirty = (on) => [on('item', ['name']).key('id'), on('event', ['note', 'day']).key('item_id')]
    expect(await checkView(createItemView('one', { load, dirty }))).toEqual([])
  })

  test('a Date parameter is an error', async () => {
    const load = (db, keys) =>
      db
        .selectFrom('event')
        .where('item_id', 'in', keys)
        .where('day', '=', new Date())
        .select('item_id as key')
    expect(
      await checkView(createItemView('one', { load, dirty: (on) => [on('event').key('item_id')] })),
    ).toEqual([expect.stringMatching(/^error.*has a Date parameter/)])
  })

  test('a section with a refresh schedule may read unwatched tables', async () => {
    const load = createQuery('select item_id as key, won, now() from price where item_id in @')
    expect(await checkView(createItemView('one', { load, dirty: () => [], refresh: '0 * * * *' }))).toEqual(
      [],
    )
  })

  test("a root's first route must be on the table that has every key", async () => {
    const builder = view('item', { version: 1 })
      .root('core', mainSource, {
        load: createQuery('select id as key, won from item left join price on item_id = id where id in @'),
        dirty: (on) => [on('price').key('item_id'), on('item').key('id')],
      })
      .output('items', { fields: ['core'] })
    expect(await checkView(builder)).toEqual([
      expect.stringMatching(/^error.*Start its routes with on\('item'\).key\('id'\)/),
    ])
  })

  test('a full replica identity is not suggested where it would make updates fail', async () => {
    await cluster.sql.main('create publication external for table maker (id, name)')
    const load = createQuery('select parent_id as key from maker where parent_id in @')
    const diagnostics = await checkView(
      createItemView('one', { load, dirty: (on) => [on('maker').key('parent_id')] }),
    )
    await cluster.sql.main('drop publication external')
    expect(diagnostics).toEqual([
      expect.stringMatching(/^error.*the publication external omits.*publish them\. $/),
    ])
  })

  test('Thor refuses to start, and leaves no publication or slot', async () => {
    const load = createQuery('select id as key, memo from item where id in @')
    const views = compileViews({ views: [createItemView('one', { load, dirty: watchItem(['name']) })] })
    await expect(cluster.start({ views })).rejects.toThrow(/item.subject reads columns of item.*'memo'/)
    const replicationObjectsSql =
      'select from pg_publication union all select from pg_replication_slots where database = current_database()'
    expect(await cluster.sql.main(replicationObjectsSql)).toEqual([])
  })
})

test('the shop has no error and no warning', async () => {
  const shop = await createShopCluster({ products: 10 })
  try {
    expect(await getDiagnostics(shop, shop.views)).toEqual([])
  } finally {
    await shop.close()
  }
})
