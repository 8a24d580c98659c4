import { Redis } from 'ioredis'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { startRedis } from '../../../deploy/local/redis.ts'
import { startDedicatedServer } from '../../support/cluster/dedicated-server.ts'
import {
  getActorReport,
  requestHighwayRebuild,
  waitForPartitionAssignment,
} from '../../support/cluster/ops-client.ts'
import { servers } from '../../support/cluster/servers.ts'
import { startProxy } from '../../support/faults/proxy.ts'
import { createItemCluster, createItemClusterForTest } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

function connectRedis(url) {
  const redis = new Redis(url)
  onTestFinished(() => redis.disconnect())
  return redis
}

const getDeadLetters = async (node, query = '') => (await node.get(`/ops/dead-letters/item${query}`)).body
const waitForDeadLetters = (node, ids) =>
  waitUntil(async () =>
    expect((await getDeadLetters(node)).deadLetters.map(({ key }) => Number(key))).toEqual(ids),
  )

describe('a failing key', () => {
  let cluster
  let node

  beforeAll(async () => {
    cluster = await createItemCluster({
      variant: 'details',
      itemCount: 100,
      variables: { THOR_MAX_RETRIES: '2' },
    })
    node = await cluster.start()
    await node.waitUntilReady()
  })
  afterAll(() => cluster?.close())

  /** Swaps `pack` for an unpublished copy with `updateSql` applied, so no signal is sent. Returns the undo. */
  async function updateUnpublished(updateSql) {
    const [{ pubname }] = await cluster.sql('select pubname from pg_publication')
    await cluster.sql(`create table pack_copy as table pack; ${updateSql.replace('pack', 'pack_copy')};
      alter table pack rename to pack_${pubname}; alter table pack_copy rename to pack`)
    return () =>
      cluster.sql(`update pack_${pubname} set size = 1 where size = 0; drop table pack;
        alter table pack_${pubname} rename to pack`)
  }

  test('is isolated from its batch, retried, and listed with its cause', async () => {
    await cluster.sql(`
      update pack set size = case when id in (5, 6, 7) then 0 else 2 end;
      update item set version = 1, padding_length = case id when 8 then 17000000 else 0 end,
        weight = case id when 9 then 'NaN'::float8 else 1 end,
        restock_at = case id when 9 then 'infinity'::timestamptz end`)
    await waitForDeadLetters(node, [5, 6, 7, 8])

    const updatedFilter = { 'details.version': 1, 'pack.share': 50 }
    await waitUntil(async () =>
      expect(await cluster.db.collection('items').countDocuments(updatedFilter)).toBe(96),
    )
    expect((await node.get('/v1/items/9')).body.details).toMatchObject({
      weight: 'NaN',
      restock_at: 'infinity',
    })
    expect((await node.get('/v1/items/5')).body.pack.share).toBe(100)
    expect((await getDeadLetters(node)).causes).toEqual({ 'load:pack': 3, 'write:items': 1 })
    expect((await getDeadLetters(node, '?cause=load:pack&after=5&limit=1')).deadLetters).toMatchObject([
      { key: '6', cause: 'load:pack', message: expect.stringContaining('division by zero'), retries: 2 },
    ])
    expect(await getActorReport(node, 5)).toMatchObject({
      state: 'failed',
      owed: 'dead',
      attempts: 3,
      lastError: { cause: 'load:pack' },
    })
  })

  test('stays listed when another of its sections changes', async () => {
    const { revision } = (await cluster.findDocument(5))._thor
    await cluster.incrementVersion(5)
    await waitUntil(async () => expect((await cluster.findDocument(5))._thor.revision).not.toBe(revision))
    expect((await cluster.findDocument(5))._thor.owed).toMatchObject({
      state: 'dead',
      failure: { cause: 'load:pack' },
    })
  })

  test('recovers automatically once its row is fixed', async () => {
    await cluster.sql('update item set padding_length = 0 where id = 8')
    await waitForDeadLetters(node, [5, 6, 7])
    // The write clears `owed`, but the actor stays active until it has invalidated the cache entry.
    await waitUntil(async () =>
      expect(await getActorReport(node, 8)).toMatchObject({ state: 'idle', attempts: 0, lastError: null }),
    )
  })

  test('can be replayed by key, by cause or with all dead letters', async () => {
    const replay = async (body) => (await node.post('/ops/dead-letters/item/replay', body)).body
    expect((await replay({ keys: ['5'], wait: true })).result).toMatchObject([
      { status: 'failed', dead: true },
    ])

    const restoreTable = await updateUnpublished('update pack set size = 1 where size = 0')
    expect((await replay({ keys: ['5'], wait: true })).result).toMatchObject([{ status: 'rebuilt' }])
    const { sweep } = await replay({ cause: 'write:items' })
    await waitUntil(async () =>
      expect(await node.thor.services.store.records.sweeps.find({ id: sweep, state: 'done' })).toHaveLength(
        1,
      ),
    )
    await waitForDeadLetters(node, [6, 7])
    await replay(undefined)
    await waitForDeadLetters(node, [])
    await restoreTable()
    await cluster.waitForConvergence()
  })
})

test('the Highway does not wait for a retry that is backing off', async () => {
  const cluster = await createItemClusterForTest({
    variant: 'details',
    variables: { THOR_RETRY_DELAY_MS: '3600000' },
  })
  await cluster.sql('update pack set size = 0 where id = 1')
  const firstNode = await cluster.start()
  await firstNode.waitUntilReady()
  const redis = connectRedis(servers.redis)
  await waitUntil(async () => expect(await redis.zcard(`${cluster.namespace}:retry:delayed`)).toBe(1))
  await firstNode.stop()

  await cluster.sql('update pack set size = 2 where id = 1')
  const worker = await cluster.start({ roles: ['worker'] })
  expect((await requestHighwayRebuild(worker, [1])).body.result).toMatchObject([
    { status: 'rebuilt', live: true },
  ])
  expect((await cluster.findDocument(1)).pack.share).toBe(50)
})

test.each(['THOR_SOURCE_MAIN_URL', 'THOR_MONGO_URL'])(
  'a host that cannot reach %s pauses without enqueuing retries, and the Highway bypasses it',
  async (setting) => {
    const cluster = await createItemClusterForTest({ variant: 'details' })
    const proxy = await startProxy(cluster.variables[setting])
    const host = await cluster.start({ roles: ['host'], variables: { [setting]: proxy.url } })
    const otherRoles = await cluster.start({ roles: ['router', 'worker', 'api'] })
    onTestFinished(async () => {
      await host.stop()
      await proxy.close()
    })
    await otherRoles.waitUntilReady()
    await waitForPartitionAssignment(otherRoles, 1)
    await cluster.waitForConvergence()

    proxy.cut()
    await cluster.sql('update item set version = 1')
    await waitUntil(async () => {
      expect((await host.get('/healthz')).body.failing).toContain('live lane of item')
      expect(host.thor.services.actorSystems.get('item').activeActors.size).toBe(20)
    })
    expect((await requestHighwayRebuild(otherRoles, [1])).body.result).toMatchObject([
      { status: 'rebuilt', changed: ['details'] },
    ])
    expect(await cluster.db.collection('items').countDocuments({ '_thor.owed': { $exists: true } })).toBe(0)
    expect(await connectRedis(servers.redis).exists(`${cluster.namespace}:retry:id`)).toBe(0)
    proxy.restore()
    await cluster.waitForConvergence()
  },
)

test('a Redis that evicts keys is rejected', async () => {
  const { url } = await startDedicatedServer(startRedis, { settings: { 'maxmemory-policy': 'allkeys-lru' } })
  const cluster = await createItemClusterForTest({ variant: 'details', variables: { THOR_REDIS_URL: url } })
  await expect(cluster.start()).rejects.toThrow('maxmemory-policy noeviction')
})

test('retries and sweeps continue after Redis is wiped', async () => {
  const { url } = await startDedicatedServer(startRedis)
  const variables = { THOR_REDIS_URL: url, THOR_RETRY_DELAY_MS: '1000', THOR_MAX_RETRIES: '1' }
  const cluster = await createItemClusterForTest({ variant: 'details', variables })
  const otherRoles = await cluster.start({ roles: ['router', 'host', 'api'] })
  const worker = await cluster.start({ roles: ['worker'] })
  await otherRoles.waitUntilReady()
  await cluster.waitForConvergence()
  await worker.stop()

  const redis = connectRedis(url)
  await cluster.sql("update pack set size = 0 where id = 1; update seller set name = 'level' where id = 2")
  await waitUntil(async () => {
    expect(await redis.zcard(`${cluster.namespace}:retry:delayed`)).toBe(1)
    expect(await otherRoles.thor.services.store.records.sweeps.find({ lane: 'fanout' })).toHaveLength(1)
  })
  await redis.flushall()
  await cluster.start({ roles: ['worker'] })
  await waitForDeadLetters(otherRoles, [1])
  await waitUntil(async () => expect((await cluster.findDocument(2)).seller.name).toBe('level'))

  // Wipe it again, this time while a worker is running.
  await redis.flushall()
  await cluster.sql("update pack set size = 0 where id = 3; update seller set name = 'flat' where id = 2")
  await waitForDeadLetters(otherRoles, [1, 3])
  await waitUntil(async () => expect((await cluster.findDocument(2)).seller.name).toBe('flat'))
})
