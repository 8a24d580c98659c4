import diagnostics from 'node:diagnostics_channel'
import { Redis } from 'ioredis'
import { pino } from 'pino'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { createServer } from '../../../api/http/server.ts'
import { TOKEN } from '../../support/cluster/cluster.ts'
import { getActorReport, waitForPartitionAssignment } from '../../support/cluster/ops-client.ts'
import { servers } from '../../support/cluster/servers.ts'
import { createItemCluster } from '../../support/fixtures/item-cluster.ts'

let cluster
let host
let redis

beforeAll(async () => {
  cluster = await createItemCluster({ variant: 'details' })
  host = await cluster.start({ roles: ['host', 'api'], variables: { THOR_TOKEN: `${TOKEN},next-token` } })
  redis = new Redis(servers.redis)
})
afterAll(async () => {
  redis?.disconnect()
  await cluster?.close()
})

/** Creates the production server and records every route that it registers under /ops/ and /peer/. */
async function createServerWithTokens(tokens) {
  const routes = []
  const recordRoutes = ({ fastify }) =>
    fastify.addHook('onRoute', ({ method, url }) => {
      if (!/^\/(ops|peer)(\/|$)/.test(url)) return
      for (const routeMethod of [method].flat())
        routes.push({ method: routeMethod, url: url.replace(/:\w+|\*/g, '1') })
    })
  diagnostics.subscribe('fastify.initialization', recordRoutes)
  const app = await createServer(host.thor, { tokens, logger: pino({ level: 'silent' }) })
  await app.ready()
  diagnostics.unsubscribe('fastify.initialization', recordRoutes)
  expect(routes).toEqual(
    expect.arrayContaining([
      { method: 'POST', url: '/ops/highway' },
      { method: 'POST', url: '/peer/ask' },
    ]),
  )
  const findRoutesWithOtherStatus = async (status, headers) => {
    const mismatches = []
    for (const route of routes) {
      if ((await app.inject({ ...route, headers })).statusCode !== status) mismatches.push(route)
    }
    return mismatches
  }
  return { app, findRoutesWithOtherStatus }
}

describe('the token', () => {
  test('is required by every route under /ops/ and /peer/', async () => {
    const { findRoutesWithOtherStatus } = await createServerWithTokens([TOKEN])
    expect(await findRoutesWithOtherStatus(401, {})).toEqual([])
    for (const authorization of ['Bearer wrong', 'Bearer ', TOKEN, `Basic ${TOKEN}`, `Bearer ${TOKEN}x`]) {
      expect(await findRoutesWithOtherStatus(401, { authorization })).toEqual([])
    }
  })

  test('is required to start', async () => {
    await expect(cluster.start({ variables: { THOR_TOKEN: '' } })).rejects.toThrow('THOR_TOKEN is not set')
  })

  test('can be rotated while processes keep calling each other', async () => {
    await waitForPartitionAssignment(host, 1)
    const rotated = await cluster.start({ roles: ['api'], variables: { THOR_TOKEN: `next-token,${TOKEN}` } })
    expect(await getActorReport(rotated, 1)).toMatchObject({ host: host.url, state: 'idle', warnings: [] })

    const unknownTokenNode = await cluster.start({
      roles: ['api'],
      variables: { THOR_TOKEN: `other-token,${TOKEN}` },
    })
    expect((await getActorReport(unknownTokenNode, 1)).warnings).toEqual([
      expect.stringContaining('THOR_TOKEN'),
    ])
    expect(JSON.stringify(cluster.logs)).not.toMatch(/(test|next|other)-token/)
  })
})

describe('without a token', () => {
  test.each([
    ['another origin', { origin: 'http://shop.example' }],
    ['another port of this machine', { origin: 'http://localhost:8080' }],
    ['a sandboxed page', { origin: 'null' }],
    ['a link or image on another site', { 'sec-fetch-site': 'cross-site' }],
    ['a DNS-rebound host name', { host: 'shop.example:7400', origin: 'http://shop.example:7400' }],
  ])('every route rejects %s', async (_, headers) => {
    const { findRoutesWithOtherStatus } = await createServerWithTokens([])
    expect(await findRoutesWithOtherStatus(403, { host: 'localhost:7400', ...headers })).toEqual([])
  })

  test('same-origin requests and the CLI are accepted', async () => {
    const { app } = await createServerWithTokens([])
    for (const sameOriginHeaders of [
      {},
      { origin: 'http://localhost:7400', 'sec-fetch-site': 'same-origin' },
    ]) {
      const { statusCode } = await app.inject({
        url: '/ops/health',
        headers: { host: 'localhost:7400', ...sameOriginHeaders },
      })
      expect(statusCode).toBe(200)
    }
  })
})

test('a process listens on loopback by default', () => {
  expect(new URL(host.url).hostname).toBe('127.0.0.1')
})

test('a process without the host role rejects rebuild requests from peers', async () => {
  const api = await cluster.start({ roles: ['api'] })
  const rebuildRequest = {
    view: 'item',
    keys: ['1'],
    sections: null,
    lane: 'highway',
    cause: 'highway',
    atMs: 0,
  }
  expect((await api.post('/peer/ask', rebuildRequest)).status).toBe(409)
})

describe('an invalid request', () => {
  const validBody = { view: 'item', keys: ['1'] }
  const listQueuedJobIds = () => redis.zrange(`${cluster.namespace}:highway:prioritized`, 0, -1)

  async function postForProblem(path, body, contentType = 'application/json') {
    const response = await fetch(host.url + path, {
      method: 'POST',
      headers: { authorization: `Bearer ${TOKEN}`, 'content-type': contentType },
      body: typeof body === 'string' ? body : JSON.stringify(body),
    })
    expect(response.headers.get('content-type')).toContain('application/problem+json')
    return (await response.json()) as { status: number; detail: string }
  }

  test.each([
    ['too many keys', { ...validBody, keys: Array(1001).fill('1') }, 400, /keys.*1000/],
    ['200,000 nulls', { ...validBody, keys: Array(200_000).fill(null) }, 400, /keys.*1000/],
    ['no keys', { ...validBody, keys: [] }, 400, /keys/],
    ['keys that are not an array', { ...validBody, keys: '1' }, 400, /keys/],
    [
      'one invalid key among valid ones',
      { ...validBody, keys: ['1', 'two'] },
      400,
      /"two".*integer within int64/,
    ],
    ['a key that overflows int64', { ...validBody, keys: ['9223372036854775808'] }, 400, /int64/],
    ['a number that has lost precision', '{"view":"item","keys":[9007199254740993]}', 400, /string/],
    ['an unknown view', { ...validBody, view: 'items' }, 404, /"items".*item/],
    ['a huge view name', { ...validBody, view: 'v'.repeat(500_000) }, 400, /view.*200/],
    ['an unknown field', { ...validBody, urgent: true }, 400, /urgent/],
    ['a huge unknown field', { ...validBody, ['f'.repeat(500_000)]: true }, 400, /Unrecognized/],
    ['a priority out of range', { ...validBody, priority: 0 }, 400, /priority.*1/],
    ['a long reason', { ...validBody, reason: 'r'.repeat(201) }, 400, /reason.*200/],
    ['malformed JSON', '{"view":', 400, /JSON/],
    ['a body over the limit', { ...validBody, reason: 'r'.repeat(1 << 20) }, 413, /1048576/],
  ])('with %s names the cause and enqueues nothing', async (_, body, status, detail) => {
    const problem = await postForProblem('/ops/highway', body)
    expect(problem).toMatchObject({ status: status, detail: expect.stringMatching(detail) })
    expect(problem.detail.length).toBeLessThan(1000)
    expect(await listQueuedJobIds()).toEqual([])
  })

  test('is rejected by the other operations too', async () => {
    expect(await postForProblem('/ops/highway', validBody, 'text/plain')).toMatchObject({
      status: 415,
      detail: expect.stringContaining('application/json'),
    })
    expect((await postForProblem('/ops/dead-letters/item/replay', { keys: ['1'], cause: 'x' })).status).toBe(
      400,
    )
    expect((await postForProblem('/ops/dead-letters/item/replay', { key: '1' })).status).toBe(400)
    expect((await postForProblem('/ops/late/highway', { limit: 1001 })).detail).toMatch(/limit.*1000/)
    expect((await host.call('PUT', '/ops/pins/item/two')).status).toBe(400)
    expect((await host.get('/ops/actors/item/%ff')).status).toBe(400)
    expect(await listQueuedJobIds()).toEqual([])
    expect(await host.thor.services.store.records.sweeps.find({ cause: 'replay' })).toEqual([])
  })

  test('differs from valid requests, which are enqueued in priority order', async () => {
    const ids = []
    for (const priority of [undefined, 1000, 1]) {
      ids.push((await host.post('/ops/highway', { ...validBody, priority })).body.id)
    }
    expect(await listQueuedJobIds()).toEqual([ids[2], ids[0], ids[1]])
  })
})
