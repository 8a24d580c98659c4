import { randomUUID } from 'node:crypto'
import { Redis } from 'ioredis'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { MemoryCache } from '../../runtime/adapters/memory/cache.ts'
import { RedisCache } from '../../runtime/adapters/redis/cache.ts'
import { servers } from '../support/cluster/servers.ts'
import { silentEnvironment } from '../support/silent-environment.ts'

const bytes = Buffer.from([0, 255, 10])
const createEntry = (name, ttlMs = 60_000) => ({ name, bytes, ttlMs })

async function createRedisCache(namespace = randomUUID(), log = silentEnvironment.log) {
  const cache = new RedisCache(servers.redis, namespace, log)
  onTestFinished(() => cache.close())
  await vi.waitFor(() => cache.ping(), 20_000)
  return cache
}

describe.each([
  ['in-memory', async () => new MemoryCache(Date)],
  ['Redis', createRedisCache],
])('the %s cache', (_, createCache) => {
  test('only the first lease can fill an entry, and a delete revokes it', async () => {
    const cache = await createCache()
    await cache.acquireLeases('e', ['leased', 'deleted'], 'first')
    await cache.acquireLeases('e', ['leased'], 'second')
    await cache.fillEntries('e', [createEntry('leased')], 'second')
    expect(await cache.getEntries('e', ['leased'])).toEqual([undefined])
    await cache.deleteEntries(['deleted'])
    await cache.fillEntries(
      'e',
      ['leased', 'deleted', 'unleased'].map((name) => createEntry(name)),
      'first',
    )
    expect(await cache.getEntries('e', ['leased', 'deleted', 'unleased'])).toEqual([
      bytes,
      undefined,
      undefined,
    ])
  })

  test('entries of an earlier epoch are not visible, and entries expire', async () => {
    const cache = await createCache()
    await cache.acquireLeases('old', ['a', 'expiring'], 'x')
    await cache.fillEntries('old', [createEntry('a'), createEntry('expiring', 1)], 'x')
    await vi.waitFor(async () =>
      expect(await cache.getEntries('old', ['a', 'expiring'])).toEqual([bytes, undefined]),
    )
    expect(await cache.getEntries('new', ['a'])).toEqual([undefined])
    await cache.acquireLeases('new', ['a'], 'y')
    await cache.fillEntries('new', [{ ...createEntry('a'), bytes: Buffer.alloc(0) }], 'y')
    expect(await cache.getEntries('new', ['a'])).toEqual([Buffer.alloc(0)])
  })

  test('subscribers are notified of deletes', async () => {
    const cache = await createCache()
    const [listener, controller] = [vi.fn(), new AbortController()]
    onTestFinished(() => controller.abort())
    cache.subscribe(listener, controller.signal)
    await vi.waitFor(async () => {
      await cache.deleteEntries(['a/🍎'])
      expect(listener).toHaveBeenCalledWith(['a/🍎'])
    }, 20_000)
  })
})

describe('the Redis invalidation channel', () => {
  /** Returns once the cache has subscribed. */
  async function subscribe(listener) {
    const namespace = randomUUID()
    const channel = `${namespace}:cache:`
    const log = { warn: vi.fn() }
    const cache = await createRedisCache(namespace, log)
    const publisher = new Redis(servers.redis)
    const controller = new AbortController()
    onTestFinished(() => {
      controller.abort()
      publisher.disconnect()
    })
    cache.subscribe(listener, controller.signal)
    await vi.waitFor(
      async () => expect(await publisher.pubsub('NUMSUB', channel)).toEqual([channel, 1]),
      20_000,
    )
    return { cache, channel, log, publish: (message) => publisher.publish(channel, message) }
  }

  test('logs and skips malformed messages, and delivers the next valid one', async () => {
    const listener = vi.fn()
    const { cache, channel, log, publish } = await subscribe(listener)
    const messages = ['', '["a"', Buffer.of(255, 0), 'null', '7', '"a"', '{"length":1}', '["a",1]', '[["a"]]']
    for (const message of messages) await publish(message)
    await cache.deleteEntries(['valid'])
    await vi.waitFor(() => expect(listener.mock.calls).toEqual([[['valid']]]), 20_000)
    expect(log.warn).toHaveBeenCalledTimes(messages.length)
    expect(log.warn).toHaveBeenLastCalledWith(
      { channel, error: 'Invalidation message is [["a"]]; expected a JSON array of strings.' },
      'Skipped a Redis pub/sub message.',
    )
  })

  test('logs an exception from the listener, and delivers the next message', async () => {
    const listener = vi.fn().mockImplementationOnce(() => {
      throw new TypeError('listener failed')
    })
    const { cache, channel, log } = await subscribe(listener)
    await cache.deleteEntries(['first'])
    await cache.deleteEntries(['second'])
    await vi.waitFor(() => expect(listener).toHaveBeenLastCalledWith(['second']), 20_000)
    expect(log.warn.mock.calls).toEqual([[{ channel, error: 'listener failed' }, expect.any(String)]])
  })
})
