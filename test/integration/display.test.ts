import { pino } from 'pino'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { createServer } from '../../api/http/server.ts'
import { openEmbedded } from '../../runtime/process/profiles/embedded.ts'
import { Thor } from '../../runtime/process/thor.ts'
import { itemView, views } from '../support/fixtures/compiled-item-view.ts'
import { getSchemaStatements } from '../support/fixtures/item-schema.ts'
import { silentEnvironment } from '../support/silent-environment.ts'
import { waitUntil } from '../support/wait-until.ts'

const LARGE_KEY = '9007199254740993'
let embedded
let thor
let app
let responsesBeforeLoad

const get = (url) => app.inject(url)
const createProblemMatcher = (status, code, detail = '') => ({
  status,
  code,
  detail: expect.stringContaining(detail),
})
const createKeyList = (count) => Array.from({ length: count }, (_, index) => index + 1).join()

beforeAll(async () => {
  embedded = await openEmbedded(silentEnvironment, views)
  await embedded.script(`${getSchemaStatements('labels').join(';')};
    insert into item (id, name, listed) values (1, '사과', true), (2, 'b', true), (3, 'c', false), (${LARGE_KEY}, 'd', true);
    insert into price values (1, 30000.50)`)
  thor = new Thor(embedded.ports, views)
  app = await createServer(thor, { tokens: ['secret'], logger: pino({ level: 'silent' }) })
  responsesBeforeLoad = await Promise.all(['/v1/items/1', '/v1/items?keys=1', '/readyz', '/healthz'].map(get))
  await thor.start('http://127.0.0.1:1')
  await waitUntil(async () => expect((await get('/readyz')).statusCode).toBe(200))
})
afterAll(async () => {
  await thor?.stop()
  await embedded?.close()
})

test('before the first load a process returns 503, not 404, and is alive but not ready', () => {
  expect(responsesBeforeLoad.map(({ statusCode }) => statusCode)).toEqual([503, 503, 503, 200])
  expect(responsesBeforeLoad[0].json()).toMatchObject(createProblemMatcher(503, 'loading', 'items'))
  expect(responsesBeforeLoad[0].headers['retry-after']).toBe('1')
})

test('a document is its key and its fields, without `_thor`, from every output', async () => {
  const document = { key: '1', name: '사과', amount: '30000.50', seller: null }
  expect((await get('/v1/items/001')).json()).toEqual(document)
  expect((await get('/v1/items?keys=1')).json()).toEqual({ items: [document], missing: [] })
  expect(Object.keys((await get('/v1/labels/1')).json())).toEqual(['key', 'label'])
})

test.each([`keys=${LARGE_KEY},404,2,3,1,2`, `key=${LARGE_KEY}&key=404&key=2&key=3&key=1&key=2`])(
  '?%s returns documents in request order, and lists the missing keys',
  async (query) => {
    const { items, missing } = (await get(`/v1/items?${query}`)).json()
    expect([items.map(({ key }) => key), missing]).toEqual([
      [LARGE_KEY, '2', '1', '2'],
      ['404', '3'],
    ])
  },
)

test.each(['/v1/items/3', '/v1/items/9007199254740992', '/v1/nothing/1'])('%s is not found', async (url) => {
  expect((await get(url)).json()).toMatchObject(createProblemMatcher(404, 'not-found'))
})

test('200 keys are served, and 201 are rejected', async () => {
  expect((await get(`/v1/items?keys=${createKeyList(200)}`)).json().missing).toHaveLength(198)
  expect((await get(`/v1/items?keys=${createKeyList(201)}`)).json()).toMatchObject(
    createProblemMatcher(400, 'too-many-keys', '200'),
  )
})

test.each([
  ['/v1/items/apple', '"apple" must be an integer'],
  ['/v1/items/9223372036854775808', 'int64'],
  ['/v1/items?keys=1,,2', '"" must be'],
  ['/v1/items?keys=1&keys=2', 'keys'],
  ['/v1/items?keys=1&key=2', 'either'],
  ['/v1/items?keys=', 'keys=1,2,3'],
  ['/v1/items', 'keys=1,2,3'],
  ['/v1/items/%ff', 'not a valid url'],
])('%s is a 400 that names the cause', async (url, cause) => {
  const response = await get(url)
  expect(response.statusCode).toBe(400)
  expect(response.headers['content-type']).toMatch('application/problem+json')
  expect(response.json().detail).toContain(cause)
})

test("a store failure is a 503 without the driver's message", async () => {
  const items = embedded.ports.store.getCollection(itemView, itemView.outputs[0])
  vi.spyOn(items, 'readDocuments').mockRejectedValueOnce(new Error('mongodb://user:password@host'))
  // An uncached key.
  const response = await get('/v1/items/777')
  expect(response.json()).toMatchObject(createProblemMatcher(503, 'unavailable', 'The store'))
  expect(response.body).not.toContain('password')
})

test('OpenAPI describes every output and its fields', async () => {
  const { paths } = (await get('/docs/json')).json()
  expect(Object.keys(paths)).toEqual(expect.arrayContaining(['/v1/items', '/v1/labels/{key}', '/readyz']))
  const { schema } = paths['/v1/items/{key}'].get.responses[200].content['application/json']
  expect(Object.keys(schema.properties)).toEqual(['key', 'name', 'amount', 'seller'])
})

test('a failing component is listed in /healthz, and fails neither probe', async () => {
  expect((await get('/healthz')).json()).toEqual({ status: 'ok', failing: [] })
  thor.services.health.reportFailure('a part', new Error('no'))
  expect((await get('/healthz')).json()).toEqual({ status: 'degraded', failing: ['a part'] })
  for (const probe of ['/healthz', '/readyz']) expect((await get(probe)).statusCode).toBe(200)
})

test('a process that is stopping is not ready, and still serves', async () => {
  await thor.stop()
  expect((await get('/readyz')).json()).toMatchObject(createProblemMatcher(503, 'unavailable', 'stopping'))
  expect((await get('/v1/items/1')).statusCode).toBe(200)
})
