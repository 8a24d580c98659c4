import { randomUUID } from 'node:crypto'
import * as fc from 'fast-check'
import Fastify from 'fastify'
import { validatorCompiler } from 'fastify-type-provider-zod'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { getSortKey } from '../../actors/core/sort-key.ts'
import { postgres, view } from '../../actors/index.ts'
import { compileViews } from '../../actors/view/config.ts'
import { sendProblem } from '../../api/http/common/problem.ts'
import { registerDisplayRoutes } from '../../api/http/display/routes.ts'
import { MemoryStore } from '../../runtime/adapters/memory/store.ts'
import { MongoStore } from '../../runtime/adapters/mongo/store.ts'
import { createSystemEnvironment } from '../../runtime/adapters/node/environment.ts'
import { DEFAULT_OPTIONS } from '../../runtime/base/options.ts'
import { Metrics } from '../../runtime/observability/metrics.ts'
import { createMemoryPorts } from '../../runtime/process/profiles/embedded.ts'
import { createServices } from '../../runtime/process/services.ts'
import { DocumentReader } from '../../runtime/read-path/document-reader.ts'
import { servers } from '../support/cluster/servers.ts'

const items = view('item', { version: 1 })
  .root('row', postgres('main'), {
    load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select('id as key'),
    dirty: (on) => [on('item').key('id')],
  })
  .derive('shelf', [], () => 0)
  .derive('rank', [], () => 0)
  .derive('label', [], () => '')
  .output('items', {
    fields: ['shelf', 'rank', 'label'],
    indexes: { order: { shelf: 'asc', rank: 'desc', label: 'asc' } },
    liveCheck: true,
    queries: {
      shelf: { index: 'order', by: { shelf: 'integer' } },
      top: { index: 'order', by: { shelf: 'integer' }, fields: ['label'], first: true },
    },
  })
const views = compileViews({ views: [items] })

/** Serves the display API from `store`, which the test writes directly. The clock is frozen. */
async function createHarness(store) {
  const env = { ...createSystemEnvironment(console), now: () => 0 }
  const { sharedCache, checkpoints } = createServices(
    { ...createMemoryPorts(env), store },
    views,
    DEFAULT_OPTIONS,
    ['api'],
    AbortSignal.abort(),
  )
  const subscribeSpy = vi.spyOn(sharedCache, 'onInvalidation')
  const evictLocally = (cacheKeys) => subscribeSpy.mock.lastCall[0](cacheKeys)
  await store.prepare(views)
  await sharedCache.invalidateAll()
  const app = Fastify()
    .setValidatorCompiler(validatorCompiler)
    .setSerializerCompiler(() => JSON.stringify)
  app.setErrorHandler(sendProblem)
  const loadStatus = { loading: [], refilling: [], viewsWithSortKeys: ['item'] }
  registerDisplayRoutes(app, {
    store,
    views,
    reader: new DocumentReader({
      env,
      store,
      views,
      sharedCache,
      checkpoints,
      loadStatus,
      metrics: new Metrics(views),
    }),
    loadStatus,
  })
  const collection = store.getCollection(views[0], views[0].outputs[0])
  function writeDocument(key, fields, live = true) {
    const sortKeys = Object.fromEntries(
      Object.entries(fields).map(([name, value]) => [name, getSortKey(value)]),
    )
    const stamp = { revision: 'r', live, sortKeys }
    return collection.writeDocuments([{ key, expectedRevision: null, stamp, fields, isReplacement: true }])
  }
  return {
    app,
    collection,
    sharedCache,
    evictLocally,
    writeDocument,
    get: (path) => app.inject(`/v1/items/${path}`),
  }
}

function createMongoStore() {
  const store = new MongoStore(servers.mongo, `t${randomUUID().slice(0, 13)}`)
  onTestFinished(() => store.close())
  return store
}

describe.each([
  ['the in-memory store', () => new MemoryStore()],
  ['MongoDB', createMongoStore],
])('with %s', (_, createStore) => {
  test('pages of any size return every live document once, in index order', async () => {
    const { writeDocument, get } = await createHarness(createStore())
    const ranks = [2n ** 62n, 1.5, 0, -3, '10.5', '9.99', '-9', '-10', null]
    const labels = [null, '-1', '2', '10', '', '$a', '1-a', 'NaN', '￦', '🍎', false, new Date(5)]
    const rowArbitrary = fc.record({
      rank: fc.nat(ranks.length - 1),
      label: fc.nat(labels.length - 1),
      live: fc.boolean(),
    })
    let [shelf, lastKey] = [0, 0]
    const property = fc.property(
      fc.array(rowArbitrary, { maxLength: 25, size: 'max' }),
      fc.integer({ min: 1, max: 4 }),
      async (generatedRows, limit) => {
        shelf++
        const rows = generatedRows.map((row) => ({ ...row, key: String(++lastKey) }))
        await Promise.all(
          rows.map((row) =>
            writeDocument(row.key, { shelf, rank: ranks[row.rank], label: labels[row.label] }, row.live),
          ),
        )
        const keys = []
        for (let after = ''; after !== null;) {
          const page = (await get(`queries/shelf?shelf=${shelf}&limit=${limit}${after}`)).json()
          keys.push(...page.items.map(({ key }) => key))
          after = page.next && `&after=${page.next}`
        }
        const expected = rows.filter(({ live }) => live).sort((a, b) => a.rank - b.rank || a.label - b.label)
        expect(keys).toEqual(expected.map(({ key }) => key))
      },
    )
    await fc.assert(property, { seed: 1, numRuns: 25 })
  })

  test('1000 concurrent requests for one uncached key cause one query', async () => {
    const { collection, writeDocument, get } = await createHarness(createStore())
    await writeDocument('1', { label: 'one' })
    const readSpy = vi.spyOn(collection, 'readDocuments')
    const responses = await Promise.all(Array.from({ length: 1000 }, () => get('1')))
    expect(new Set(responses.map(({ body }) => body))).toEqual(new Set(['{"key":"1","label":"one"}']))
    expect(readSpy.mock.calls).toEqual([[['1'], 'majority']])
  })

  test('concurrent requests share queries of at most 500 keys', async () => {
    const { collection, writeDocument, get } = await createHarness(createStore())
    const keys = Array.from({ length: 600 }, (_, index) => String(index + 1))
    await Promise.all(keys.map((key) => writeDocument(key, { label: key })))
    const readSpy = vi.spyOn(collection, 'readDocuments')
    const responses = await Promise.all(keys.map(get))
    expect(responses.map((response) => response.json().label)).toEqual(keys)
    expect(readSpy.mock.calls.map(([queriedKeys]) => queriedKeys.length)).toEqual([500, 100])
  })

  test('a failed shared query is a 503 for each request, and is not cached', async () => {
    const { collection, writeDocument, get } = await createHarness(createStore())
    await writeDocument('1', { label: 'one' })
    vi.spyOn(collection, 'readDocuments').mockRejectedValueOnce(new Error('down'))
    const getStatuses = async () =>
      (await Promise.all(['1', '2'].map(get))).map(({ statusCode }) => statusCode)
    expect(await getStatuses()).toEqual([503, 503])
    expect(await getStatuses()).toEqual([200, 404])
  })

  test('a cache hit does not wait for a concurrent miss', async () => {
    const store = createStore()
    const { collection, evictLocally, writeDocument, get } = await createHarness(store)
    await writeDocument('1', { label: 'one' })
    // Otherwise the fill waits for the confirmation.
    await store.confirmPrimary(views[0].outputs[0])
    await get('1')
    evictLocally(['items/1'])
    const blockedRead = Promise.withResolvers()
    vi.spyOn(collection, 'readDocuments').mockReturnValue(blockedRead.promise)
    const [miss, hit] = [get('2'), get('1')]
    expect((await hit).json().label).toBe('one')
    blockedRead.resolve(new Map())
    expect((await miss).statusCode).toBe(404)
  })

  test('a read that races with a write is not cached', async () => {
    const { collection, sharedCache, writeDocument, get } = await createHarness(createStore())
    vi.spyOn(collection, 'readDocuments').mockImplementationOnce(async (keys) => {
      const staleDocuments = await collection.readDocuments(keys)
      await writeDocument('1', { label: 'new' })
      await sharedCache.invalidate(['items/1'])
      return staleDocuments
    })
    expect((await get('1')).statusCode).toBe(404)
    expect((await get('1')).json().label).toBe('new')
  })

  test('a programming error in a read is a 500', async () => {
    const { collection, get } = await createHarness(createStore())
    vi.spyOn(collection, 'readDocuments').mockRejectedValueOnce(new TypeError('x is not a function'))
    expect((await get('1')).json()).toMatchObject({ status: 500, code: 'internal' })
  })

  // Clients and CDNs keep ETags across upgrades, and processes of two versions serve side by side.
  test('bodies and ETags have fixed values', async () => {
    const { writeDocument, get, app } = await createHarness(createStore())
    await writeDocument('1', { shelf: 1, rank: 2n ** 62n, label: '사과' })
    await writeDocument('2', { shelf: 1, rank: 1.5, label: null })
    const responses = await Promise.all([
      get('1'),
      app.inject('/v1/items?keys=9,2,8,1'),
      get('keys/live?keys=2,9,1'),
      get('queries/shelf?shelf=1&limit=1'),
      get('queries/shelf?shelf=1'),
      get('queries/top?shelf=1'),
    ])
    expect(responses.map(({ headers, body }) => `${headers.etag} ${body}`)).toEqual([
      '"1mla92-89spzp" {"key":"1","shelf":1,"rank":"4611686018427387904","label":"사과"}',
      '"1rys984-rvbq38" {"items":[{"key":"2","shelf":1,"rank":1.5,"label":null},{"key":"1","shelf":1,"rank":"4611686018427387904","label":"사과"}],"missing":["9","8"]}',
      '"g4fmxl-1xiygyx" {"live":["2","1"]}',
      '"nz4h93-i6tg7h" {"items":[{"key":"1","shelf":1,"rank":"4611686018427387904","label":"사과"}],"next":"WyIxIixbImJpZ2ludCIsIjQ2MTE2ODYwMTg0MjczODc5MDQiXSwi7IKs6rO8Il0"}',
      '"1xnbzjm-19824x2" {"items":[{"key":"1","shelf":1,"rank":"4611686018427387904","label":"사과"},{"key":"2","shelf":1,"rank":1.5,"label":null}],"next":null}',
      '"o08fax-1ay4v14" {"key":"1","label":"사과"}',
    ])
  })

  test('JSON keys with operators, dots and special names are returned unchanged', async () => {
    const { writeDocument, get } = await createHarness(createStore())
    const json = '{"$set":{"a.b":"<b>🍎"},"__proto__":{"x":1},"_bsontype":"Long","r":{"$id":1,"$ref":"a.b"}}'
    await writeDocument('1', { label: JSON.parse(json) })
    expect((await get('1')).body).toBe(`{"key":"1","label":${json}}`)
  })
})
