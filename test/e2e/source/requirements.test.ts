import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest'
import { postgres, view } from '../../../actors/index.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { startDedicatedPostgres } from '../../support/cluster/dedicated-server.ts'
import { connectPostgres, waitForKeepalives } from '../../support/cluster/replication.ts'
import { createItemCluster, waitForDisplayedItem } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const ROUTER_ONLY = { roles: ['router'] }

/** Starts a router, expects it to fail, and returns the error message. */
async function getStartupError(cluster, options = {}) {
  const outcome = await cluster.start({ ...ROUTER_ONLY, ...options }).catch((error) => error)
  expect(outcome).toBeInstanceOf(Error)
  return outcome.message
}

/** Runs each line of a start-up error after the first as SQL, as psql would. */
async function runFix(sql, message) {
  for (const line of message.split('\n').slice(1)) await sql(line)
}

describe('start-up rejects', () => {
  let cluster
  afterEach(() => cluster?.close())

  test('tables that would lose changes, before publishing them, and its SQL fixes them all', async () => {
    cluster = await createItemCluster({ variant: 'options' })
    await cluster.sql(`create table option_high partition of option for values from (1000) to (2000);
      alter table price replica identity nothing; alter table seller set unlogged;
      insert into option values (1000, 1)`)
    const message = await getStartupError(cluster)
    expect(message.split('\n').filter((line) => line.startsWith('ALTER'))).toEqual([
      'ALTER TABLE public.price REPLICA IDENTITY FULL;',
      'ALTER TABLE public.seller SET LOGGED;',
      'ALTER TABLE public.option_high REPLICA IDENTITY FULL;',
    ])
    expect(await cluster.sql('select from pg_publication')).toEqual([])

    await runFix(cluster.sql, message)
    const thor = await cluster.start()
    await waitForDisplayedItem(thor, 1, { options: [{ id: 1000 }] })
    await cluster.sql('delete from option')
    await waitForDisplayedItem(thor, 1, { options: [] })
  })

  test('a publication that omits changes, and its SQL fixes it', async () => {
    cluster = await createItemCluster({ variant: 'options' })
    await cluster.sql(
      `create publication ${cluster.slot} for table price where (item_id > 5) with (publish = 'insert')`,
    )
    const message = await getStartupError(cluster)
    expect(message).toMatch(/omits some operations.*rows or columns of public.price/s)
    await runFix(cluster.sql, message)
    const thor = await cluster.start()
    await thor.waitUntilReady()
    await cluster.sql('update price set amount = 11 where item_id = 1')
    await waitForDisplayedItem(thor, 1, { price: { amount: 11 } })
  })

  test('invalid routes, and reports each', async () => {
    const invalidView = view('broken', { version: 1 })
      .root('row', postgres('main'), {
        load: (db, keys) => db.selectFrom('thing').where('id', 'in', keys).select('id as key'),
        dirty: (on) => [
          on('thing', ['double', 'typo']).key('id'),
          on('thing').key('code'),
          on('summary').key('id'),
          on('absent').key('id'),
        ],
      })
      .output('things', { fields: ['row'] })
    cluster = await createCluster({ views: [invalidView] })
    await cluster.sql.main(`create table thing (id int primary key, code text, double int generated always as (id * 2) stored);
      create view summary as select id from thing`)
    const message = await getStartupError(cluster)
    for (const problem of [
      'thing.double is generated',
      'has no column typo',
      'thing.code is text',
      'summary is not a table',
      'absent does not exist',
    ])
      expect(message).toContain(problem)
  })
})

describe('on a dedicated server', () => {
  let server
  let cluster
  let thor

  const setStandbyNames = async (names) => {
    await cluster.sql(`alter system set synchronous_standby_names = '${names}'`)
    await cluster.sql('select pg_reload_conf()')
    await waitForStandbyNames(names)
  }
  const waitForStandbyNames = (names) =>
    waitUntil(async () =>
      expect(await cluster.sql('show synchronous_standby_names')).toEqual([
        { synchronous_standby_names: names },
      ]),
    )

  beforeAll(async () => {
    server = await startDedicatedPostgres()
    cluster = await createItemCluster({ variant: 'options', sources: { main: server.url } })
  })
  afterAll(async () => {
    await cluster?.close()
    await server?.discard()
  })

  test('a read-only role is rejected, and works after the printed SQL is run', async () => {
    await cluster.sql('create role reader login; grant select on all tables in schema public to reader')
    const variables = { THOR_SOURCE_MAIN_URL: server.url.replace('postgres@', 'reader@') }
    const message = await getStartupError(cluster, { variables })
    expect(message).toContain('ALTER ROLE "reader" REPLICATION;')
    expect(message).toContain(`CREATE PUBLICATION ${cluster.slot} FOR TABLE`)
    await runFix(cluster.sql, message)
    thor = await cluster.start({ variables })
    await thor.waitUntilReady()
    await cluster.sql('update price set amount = 11 where item_id = 1')
    await waitForDisplayedItem(thor, 1, { price: { amount: 11 } })
  })

  test('a commit that is streamed but not yet visible is held, with keepalives, and then stored', async () => {
    await setStandbyNames('absent')
    const writer = await connectPostgres(server.url)
    let pendingCommit
    // Commits start to block only after the checkpointer has applied the new setting.
    await waitUntil(async () => {
      pendingCommit ??= writer.query('update price set amount = amount + 1 where item_id = 2').then(() => {
        pendingCommit = undefined
      })
      expect(await cluster.sql("select from pg_stat_activity where wait_event = 'SyncRep'")).toHaveLength(1)
    })
    const [{ amount }] = await cluster.sql('select amount from price where item_id = 2')
    const lsn = await cluster.getWalEndLsn()
    await waitForKeepalives(cluster.sql, cluster.slot)
    expect(await cluster.hasSlotPassed(lsn)).toBe(false)

    await setStandbyNames('')
    await pendingCommit
    await writer.end()
    await waitForDisplayedItem(thor, 2, { price: { amount: amount + 1 } })
  })

  test('a running router releases its slot when synchronous_standby_names matches it, and resumes after the fix', async () => {
    await setStandbyNames('*')
    const isStandbyError = ({ msg }) => msg.includes('would make Thor a standby')
    await waitUntil(() => expect(cluster.logs.some(isStandbyError)).toBe(true))
    await cluster.waitUntilSlotInactive()
    await runFix(cluster.sql, cluster.logs.find(isStandbyError).msg)
    await waitForStandbyNames('')
    await cluster.sql('update price set amount = 13 where item_id = 3')
    await waitForDisplayedItem(thor, 3, { price: { amount: 13 } })
    await thor.stop()
  })

  test.each([
    ['*', '"real one"'],
    ['ANY 1 (other, "*")', 'ANY 1 (other, "real one")'],
    ['other, SLOT', 'other'],
  ])('synchronous_standby_names = %s is rejected, and the fix sets %s', async (names, expectedNames) => {
    const standby = await connectPostgres({
      connectionString: server.url,
      application_name: 'real one',
      replication: 'true',
    })
    await setStandbyNames(names.replace('SLOT', cluster.slot.toUpperCase()))
    await runFix(cluster.sql, await getStartupError(cluster))
    await waitForStandbyNames(expectedNames)
    await (await cluster.start(ROUTER_ONLY)).stop()
    await standby.end()
  })
})

test('a server with wal_level = replica is rejected, and the fix sets wal_level', async () => {
  const server = await startDedicatedPostgres({ wal_level: 'replica' })
  const cluster = await createItemCluster({ variant: 'options', sources: { main: server.url } })
  try {
    await runFix(cluster.sql, await getStartupError(cluster))
    expect(await cluster.sql("select setting from pg_file_settings where name = 'wal_level'")).toEqual([
      { setting: 'logical' },
    ])
  } finally {
    await cluster.close()
    await server.discard()
  }
})
