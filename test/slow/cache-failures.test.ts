import { join } from 'node:path'
import { Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { startRedis } from '../../deploy/local/redis.ts'
import { RedisCache } from '../../runtime/adapters/redis/cache.ts'
import { createCluster, createShopCluster } from '../support/cluster/cluster.ts'
import { startDedicatedServer } from '../support/cluster/dedicated-server.ts'
import { startProxy } from '../support/faults/proxy.ts'
import { silentEnvironment } from '../support/silent-environment.ts'
import { waitUntil } from '../support/wait-until.ts'

function createRedisClient({ url }) {
  const redis = new Redis(url).on('error', () => {})
  onTestFinished(() => redis.disconnect())
  return redis
}

async function connectCache({ url }) {
  const cache = new RedisCache(url, 'test', silentEnvironment.log)
  onTestFinished(() => cache.close())
  await cache.connect()
  return {
    async put(name) {
      await cache.acquireLeases('epoch', [name], 'lease')
      await cache.fillEntries('epoch', [{ name, bytes: Buffer.from('card'), ttlMs: 600_000 }], 'lease')
    },
    has: async (name) => (await cache.getEntries('epoch', [name]))[0] !== undefined,
  }
}

/** Starts a writer and a reader that share a dedicated Redis cache. The reader connects through a proxy. */
async function startShopWithCache(settings = {}) {
  const redis = await startDedicatedServer(startRedis, { settings })
  const proxy = await startProxy(redis.url)
  onTestFinished(proxy.close)
  const shop = await createShopCluster({ products: 100, variables: { THOR_CACHE_URL: redis.url } })
  onTestFinished(shop.close)
  await shop.start({ roles: ['router', 'host', 'worker'] })
  const api = await shop.start({ roles: ['api'], variables: { THOR_CACHE_URL: proxy.url } })
  await api.waitUntilReady()
  const keys = Array.from({ length: 100 }, (_, index) => index + 1)
  const readNames = async () =>
    (await api.get(`/v1/products?keys=${keys}`)).body.items.map(({ name }) => name)
  async function renameAll(name) {
    await shop.sql.catalog('update product set name = $1', [name])
    // The timeout is far below the cache TTL, so expiry cannot explain the update.
    await waitUntil(async () => expect(await readNames()).toEqual(keys.map(() => name)), 30_000)
  }
  return { redis, proxy, api, readNames, renameAll }
}

test('an entry that Redis restores after a restart is ignored', async () => {
  const redis = await startDedicatedServer(startRedis, { settings: { appendfsync: 'always' } })
  const cache = await connectCache(redis)
  await cache.put('a')
  expect(await cache.has('a')).toBe(true)
  await redis.kill()
  await redis.start()
  await waitUntil(() => cache.put('b'))
  expect(await createRedisClient(redis).exists('test:cache:a')).toBe(1)
  expect([await cache.has('a'), await cache.has('b')]).toEqual([false, true])
})

test('processes that connected before and after Redis got a replica share their entries', async () => {
  const redis = await startDedicatedServer(startRedis)
  const earlyCache = await connectCache(redis)
  await earlyCache.put('a')
  await createRedisClient(await startDedicatedServer(startRedis)).replicaof('127.0.0.1', redis.port)
  const client = createRedisClient(redis)
  await waitUntil(async () => expect(await client.info()).toContain('repl_backlog_active:1'))
  await (await connectCache(redis)).put('b')
  await waitUntil(async () => expect(await earlyCache.has('b')).toBe(true), 30_000)
})

test('a reader keeps serving while its cache hangs, is disconnected or is killed, and then uses it again', async () => {
  const { redis, proxy, api, readNames, renameAll } = await startShopWithCache()
  const { health, metrics } = api.thor.services
  const outages = [
    ['hung', proxy.hang, proxy.restore],
    ['cut', proxy.cut, proxy.restore],
    ['killed', redis.kill, redis.start],
  ]
  await readNames()
  for (const [name, startOutage, endOutage] of outages) {
    await startOutage()
    await renameAll(name)
    await waitUntil(() => expect(health.getFailures().map(({ part }) => part)).toContain('cache'))
    await endOutage()
    const hitCount = metrics.reads.cache
    await waitUntil(async () => {
      await readNames()
      expect(metrics.reads.cache).toBeGreaterThan(hitCount)
    })
    expect(new Set(await readNames())).toEqual(new Set([name]))
  }
})

test('every change is served while a dedicated cache evicts entries', async () => {
  const { redis, readNames, renameAll } = await startShopWithCache({ 'maxmemory-policy': 'allkeys-lru' })
  const client = createRedisClient(redis)
  const getInfoField = async (field) =>
    Number((await client.info()).match(new RegExp(`^${field}:(\\d+)`, 'm'))[1])
  await readNames()
  // Enough memory for about a third of the cards below.
  await client.config('SET', 'maxmemory', (await getInfoField('used_memory')) + 1_000_000)
  for (const character of 'abc') await renameAll(character.repeat(30_000))
  expect(await getInfoField('evicted_keys')).toBeGreaterThan(0)
})

test('a change deferred by a minimum interval survives a crash of its host', async () => {
  const cluster = await createCluster({
    config: join(import.meta.dirname, '../support/fixtures/slow-counter.config.ts'),
  })
  onTestFinished(cluster.close)
  const sql = cluster.sql.main
  await sql('create table page (id int primary key, title text, views int)')
  await sql('alter table page replica identity full')
  await sql(`insert into page select n, 'old', 0 from generate_series(1, 20) n`)
  const node = await cluster.start({ roles: ['router', 'worker', 'api'] })
  const host = await cluster.spawn({ roles: ['host'] })
  await node.waitUntilReady()
  const readViewCount = async () => (await node.get('/v1/page_stats/1')).body.counter.views
  const readCheckpoints = () =>
    cluster.db
      .collection('_thor.marks')
      .find({ stream: /signals/ })
      .toArray()

  await sql('update page set views = 1 where id = 1')
  await waitUntil(async () => expect(await readViewCount()).toBe(1))
  await sql('update page set views = 2 where id = 1')
  await sql(`update page set title = 'new'`)
  await waitUntil(async () => expect((await node.get('/v1/pages/1')).body.head.title).toBe('new'))
  // Other partitions advance, so the host has had the opportunity to commit past the deferred signal.
  const before = await readCheckpoints()
  await sql(`update page set title = 'newer'`)
  await waitUntil(async () => expect(await readCheckpoints()).not.toEqual(before))
  expect(await readViewCount()).toBe(1)

  await host.kill()
  await cluster.start({ roles: ['host'] })
  await waitUntil(async () => expect(await readViewCount()).toBe(2))
})
