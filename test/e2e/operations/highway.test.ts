import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest'
import { REPOSITORY_ROOT } from '../../../deploy/local/thor.ts'
import { encodeSignals } from '../../../runtime/messaging/signal-codec.ts'
import { getSignalsTopic } from '../../../runtime/state/stream-ids.ts'
import { TOKEN } from '../../support/cluster/cluster.ts'
import {
  getActorReport,
  requestHighwayRebuild,
  waitForPartitionAssignment,
} from '../../support/cluster/ops-client.ts'
import { servers } from '../../support/cluster/servers.ts'
import { createWriteBlocker, intercept } from '../../support/faults/intercept.ts'
import { startProxy } from '../../support/faults/proxy.ts'
import { createItemCluster } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const writes = createWriteBlocker()
const ownerStub = { isReachable: true, respond: undefined }
let cluster
let redisProxy
let host
let worker
let api

/** Lets a test fail the worker's calls to the host, or replace the host's responses. */
function interceptPeerCalls(ports) {
  intercept(ports.peers, 'requestRebuild', (send, ...args) => ownerStub.respond?.(...args) ?? send())
  intercept(ports.peers, 'getActorReport', (send) =>
    ownerStub.isReachable ? send() : Promise.reject(new Error('unreachable')),
  )
  return ports
}

const startWorker = () => cluster.start({ roles: ['worker'], wrap: interceptPeerCalls })

beforeAll(async () => {
  cluster = await createItemCluster({ variant: 'details', itemCount: 40 })
  redisProxy = await startProxy(servers.redis)
  host = await cluster.start({ roles: ['router', 'host'], wrap: writes.wrap })
  await waitForPartitionAssignment(host, 1)
  worker = await startWorker()
  api = await cluster.start({ roles: ['api'], variables: { THOR_REDIS_URL: redisProxy.url } })
  await api.waitUntilReady()
  await cluster.waitForConvergence()
})
afterEach(() => {
  writes.release()
  Object.assign(ownerStub, { isReachable: true, respond: undefined })
})
afterAll(async () => {
  await cluster?.close()
  await redisProxy?.close()
})

/** Edits the stored document without a signal, so that only a full rebuild corrects it. */
const corruptDocument = (id) =>
  cluster.db.collection('items').updateOne({ _id: id }, { $set: { 'seller.name': 'wrong' } })

/** Marks the first section of `key` dirty. */
const createDirtySet = (view, key) => ({
  view,
  keys: new Map([[key, 1n]]),
  fanOuts: new Map(),
  unroutableTables: new Set(),
})

const runCli = (...args) =>
  promisify(execFile)(process.execPath, ['api/cli/main.ts', ...args, '--url', api.url], {
    cwd: REPOSITORY_ROOT,
    env: { ...process.env, THOR_TOKEN: TOKEN },
  })

describe('the Highway', () => {
  test('rebuilds in full on the owner, and the caller can wait', async () => {
    await corruptDocument(1)
    const { status, body } = await requestHighwayRebuild(api, [1, 999], { reason: 'price error' })
    expect([status, body.state]).toEqual([200, 'done'])
    expect(body.result).toMatchObject([
      { key: '1', status: 'rebuilt', live: true },
      { key: '999', status: 'rebuilt', live: false },
    ])
    expect((await cluster.findDocument(1)).seller.name).toBe('seller 1')
    expect((await getActorReport(host, 1)).rebuilds[0]).toMatchObject({
      cause: 'highway',
      reason: 'price error',
    })
  })

  test('returns a job that can be polled on any process', async () => {
    const { status, headers } = await requestHighwayRebuild(api, [2], { wait: false })
    expect(status).toBe(202)
    expect((await host.get(`${headers.get('location')}?wait=true`)).body.state).toBe('done')
    expect((await api.get('/ops/highway/nothing')).status).toBe(404)
  })

  test('reads the source again for a request that arrives while the same key is being rebuilt', async () => {
    writes.block(({ key }) => key === '3')
    const first = requestHighwayRebuild(api, [3], { reason: 'first' })
    await writes.waitUntilBlocked()
    const second = requestHighwayRebuild(api, [3], { reason: 'second' })
    await waitUntil(async () => expect((await getActorReport(api, 3)).state).toBe('rebuildingWithMore'))
    writes.release()
    await Promise.all([first, second])
    const { rebuilds } = await getActorReport(api, 3)
    expect(rebuilds.slice(0, 2).map(({ reason }) => reason)).toEqual(['second', 'first'])
  })

  test("does not wait for a sweep's batch that contains the key, and the batch's stale read is discarded", async () => {
    writes.block(({ stamp }) => stamp.cause === 'slow sweep')
    const request = {
      keys: ['4', '5'],
      sections: null,
      lane: 'backfill',
      cause: 'slow sweep',
      atMs: Date.now(),
    }
    const sweep = host.thor.services.actorSystems.get('item').requestRebuild(request)
    await writes.waitUntilBlocked()
    const version = await cluster.incrementVersion(4)
    expect((await requestHighwayRebuild(api, [4])).body.state).toBe('done')
    expect((await getActorReport(api, 4)).rebuilds.map(({ cause }) => cause)).toContain('highway')
    writes.release()
    expect(await sweep).toMatchObject([{ status: 'rebuilt' }, { status: 'rebuilt' }])
    expect((await cluster.findDocument(4)).details.version).toBe(version)
  })

  test.each([
    ['responds busy', async (_address, _view, { keys }) => keys.map(() => ({ status: 'busy' }))],
    ['never completes the request', () => new Promise(() => {})],
  ])('bypasses an owner that %s', async (_, respond) => {
    ownerStub.respond = respond
    await corruptDocument(6)
    expect((await requestHighwayRebuild(api, [6])).body.state).toBe('done')
    expect((await cluster.findDocument(6)).seller.name).toBe('seller 2')

    // Restart the worker, which would otherwise keep bypassing the owner.
    await worker.stop()
    worker = await startWorker()
  })

  test.each(['cut', 'hang'])(
    'returns 503 while Redis is unavailable (%s), and recovers afterwards',
    async (fault) => {
      redisProxy[fault]()
      const { status, body, headers } = await requestHighwayRebuild(api, [7])
      expect([status, headers.get('retry-after')]).toEqual([503, '1'])
      expect(body.detail).toContain('Redis')
      redisProxy.restore()
      await waitUntil(async () => expect((await requestHighwayRebuild(api, [7])).status).toBe(200))
    },
  )

  test('has CLI commands to rebuild a key and to inspect it', async () => {
    expect((await runCli('highway', 'item', '8', '--reason', 'by hand')).stdout).toBe(
      '8: rebuilt, changed nothing\n',
    )
    const { stdout } = await runCli('inspect', 'item', '8')
    expect(stdout).toContain(host.url)
    expect(stdout).toContain('highway (by hand): rebuilt')
  })
})

describe('a pinned key', () => {
  const getPinnedRebuilds = async (id) =>
    (await getActorReport(api, id)).rebuilds.filter(({ reason }) => reason === 'pinned')

  /** Routers poll for pins. This refreshes the router's pins immediately. */
  async function updatePin(method, id) {
    expect((await api.call(method, `/ops/pins/item/${id}`)).status).toBe(204)
    await host.thor.services.pins.reload()
  }

  test('takes the Highway for its own changes and for those that fan out to it, until it is unpinned', async () => {
    await updatePin('PUT', 11)
    await updatePin('PUT', 12)
    expect((await worker.get('/ops/pins/item')).body.pins.map(({ key }) => key)).toEqual(['11', '12'])

    await cluster.sql("update seller set name = 'level' where id = 2")
    await waitUntil(async () => expect(await getPinnedRebuilds(12)).toHaveLength(1))
    expect(await getPinnedRebuilds(11)).toEqual([])
    await cluster.incrementVersion(11)
    await waitUntil(async () => expect(await getPinnedRebuilds(11)).toHaveLength(1))

    await updatePin('DELETE', 11)
    await cluster.waitForVersion(11, await cluster.incrementVersion(11))
    await cluster.incrementVersion(12)
    await waitUntil(async () => expect(await getPinnedRebuilds(12)).toHaveLength(2))
    expect(await getPinnedRebuilds(11)).toHaveLength(1)
    await updatePin('DELETE', 12)
  })

  test('is not dropped in a burst of other changes', async () => {
    await updatePin('PUT', 13)
    const [view] = cluster.views
    for (let count = 0; count < 500; count++)
      host.thor.services.pins.enqueueDirtySet(createDirtySet(view, '14'))
    host.thor.services.pins.enqueueDirtySet(createDirtySet(view, '13'))
    await waitUntil(async () => expect(await getPinnedRebuilds(13)).toHaveLength(1), 20_000)
    await updatePin('DELETE', 13)
  })
})

describe('inspection', () => {
  test('is served by the owner through any process, during a rebuild', async () => {
    writes.block(({ key }) => key === '21')
    await cluster.incrementVersion(21)
    await writes.waitUntilBlocked()
    const before = await getActorReport(host, 21)
    for (const size of [2, 4]) {
      await cluster.sql('update pack set size = $1 where id = 21', [size])
      const received = before.signals.received + size / 2
      await waitUntil(async () => expect((await getActorReport(host, 21)).signals.received).toBe(received))
    }
    for (const node of [host, worker, api]) {
      expect(await getActorReport(node, 21)).toMatchObject({
        state: 'rebuildingWithMore',
        passivated: false,
        host: host.url,
        partition: before.partition,
        dirty: ['details', 'pack'],
        signals: { coalesced: before.signals.coalesced + 1 },
      })
    }
    writes.release()
    await waitUntil(async () => {
      const { rebuilds, ...report } = await getActorReport(api, 21)
      expect(report).toMatchObject({ state: 'idle', passivated: true, dirty: [], stored: { live: true } })
      expect(rebuilds.slice(0, 2)).toMatchObject([
        { cause: 'signal', signals: 2, changed: ['pack'] },
        { cause: 'signal', signals: 1, changed: ['details'] },
      ])
    })
  })

  test('reports the next wake-up', async () => {
    const endsAt = '2099-01-01T00:00:00.000Z'
    await cluster.sql('update item set ends_at = $1 where id = 23', [endsAt])
    await waitUntil(async () => expect((await getActorReport(api, 23)).nextWakeUp).toBe(endsAt))
  })

  test('does not activate the actor', async () => {
    expect(await getActorReport(api, 777)).toMatchObject({ passivated: true, stored: null, rebuilds: [] })
    const { activeActors, passivatedActors } = host.thor.services.actorSystems.get('item')
    expect([activeActors.has('777'), passivatedActors.has('777')]).toEqual([false, false])
  })

  test('reports an unknown state when the owner is unreachable', async () => {
    ownerStub.isReachable = false
    expect(await getActorReport(worker, 22)).toMatchObject({
      state: 'unknown',
      passivated: false,
      stored: { live: true },
      warnings: ['unreachable'],
    })
  })
})

describe('the late list', () => {
  test('shows a key that waits in its actor', async () => {
    writes.block(({ key }) => key === '30')
    await cluster.incrementVersion(30)
    await writes.waitUntilBlocked()
    expect((await api.get('/ops/late')).body.late).toMatchObject([
      { view: 'item', key: '30', where: 'actor' },
    ])
  })

  test('shows keys that are still in Kafka, and sends those that are valid to the Highway', async () => {
    await host.stop()
    const { broker, options } = worker.thor.services
    const [view] = cluster.views
    const createSignals = (signalView, key, atMs) => encodeSignals(createDirtySet(signalView, key), atMs, 4)
    await broker.publish(getSignalsTopic(options.namespace), [
      ...createSignals(view, '32', 2000),
      ...createSignals(view, '31', 1000),
      ...createSignals(view, 'no number', 1),
      ...createSignals({ ...view, name: 'retired' }, '33', 1),
    ])
    await waitUntil(async () =>
      expect((await api.get('/ops/hosts')).body).toMatchObject({ hosts: [], unowned: [0, 1, 2, 3], lag: 4 }),
    )
    expect((await api.get('/ops/late')).body.late).toMatchObject([
      { key: '31', where: 'kafka' },
      { key: '32', where: 'kafka' },
    ])

    const { jobs } = (await api.post('/ops/late/highway', { limit: 1 })).body
    expect(jobs).toMatchObject([{ view: 'item', keys: ['31'] }])
    expect((await api.get(`/ops/highway/${jobs[0].id}?wait=true`)).body.state).toBe('done')
  })
})
