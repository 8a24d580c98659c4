import { afterAll, beforeAll, expect, test } from 'vitest'
import { createRangeOptions, getIndexPattern } from '../../../runtime/adapters/mongo/indexes.ts'
import { createShopCluster } from '../../support/cluster/cluster.ts'
import { servers } from '../../support/cluster/servers.ts'
import { startProxy } from '../../support/faults/proxy.ts'
import { waitUntil } from '../../support/wait-until.ts'

let shop
let proxy
let writer
let api
/** Runs after each store read of `products` by the API process, before the result is used. */
let afterRead = async (_keys) => {}

function interceptReads(ports) {
  const output = shop.views[0].outputs[0]
  const cards = ports.store.getCollection(shop.views[0], output)
  const readDocuments = cards.readDocuments.bind(cards)
  cards.readDocuments = async (keys, from) => {
    const documents = await readDocuments(keys, from)
    await afterRead(keys)
    return documents
  }
  return ports
}

beforeAll(async () => {
  shop = await createShopCluster({ products: 120 })
  proxy = await startProxy(servers.redis)
  writer = await shop.start({ roles: ['router', 'host', 'worker'], variables: { THOR_CACHE_URL: proxy.url } })
  api = await shop.start({ roles: ['api'], wrap: interceptReads })
  await api.waitUntilReady()
})
afterAll(async () => {
  await shop?.close()
  await proxy?.close()
})

const getBody = async (path) => (await api.get(`/v1/${path}`)).body
const findStored = (output, _id) => shop.db.collection(output).findOne({ _id })
const renameProduct = (key, name) =>
  shop.sql.catalog('update product set name = $2 where product_no = $1', [key, name])
/** The timeout is far below the cache TTL, so expiry cannot explain the update. */
const waitForName = (key, name) =>
  waitUntil(async () => expect((await getBody(`products/${key}`)).name).toBe(name), 20_000)

test('a reader that loaded a card before its rebuild does not put it in the cache', async () => {
  afterRead = async () => {
    afterRead = async () => {}
    await renameProduct(10, 'new')
    await writer.thor.services.actorSystems
      .get('product')
      .requestRebuild({ keys: ['10'], sections: null, lane: 'highway', cause: 'highway', atMs: 0 })
  }
  expect((await getBody('products/10')).name).not.toBe('new')
  await waitForName(10, 'new')
})

test('counters are merged into the card, and do not rewrite it', async () => {
  const before = await findStored('products', 2)
  for (const views of [7, 8, 9]) {
    await shop.sql.community('update product_counter set view_count = $1 where product_no = 2', [views])
  }
  await waitUntil(async () => expect((await getBody('products/2')).stats.views).toBe(9))
  expect(await findStored('products', 2)).toEqual(before)
})

test('an ETag is stable until a document changes', async () => {
  const url = `${api.url}/v1/products?keys=3,999999,4`
  const first = await fetch(url)
  expect(await first.json()).toMatchObject({ items: [{ key: '3' }, { key: '4' }], missing: ['999999'] })
  const getConditionalStatus = async () =>
    (await fetch(url, { headers: { 'if-none-match': first.headers.get('etag') } })).status
  expect(await getConditionalStatus()).toBe(304)
  await renameProduct(4, 'other')
  await waitUntil(async () => expect(await getConditionalStatus()).toBe(200))
})

test('text with operators, markup and emoji is returned unchanged', async () => {
  const name = '$set a.b __proto__ <b>"\\</b> 🍎'
  await renameProduct(5, name)
  await waitForName(5, name)
})

test("a group's representative comes from the index alone", async () => {
  const { items } = await getBody('product_index/queries/offers?groupNo=3')
  expect(items).toHaveLength(4)
  await shop.sql.catalog('update product_option set stock = 0 where product_no = $1', [items[0].key])
  await waitUntil(async () =>
    expect(await getBody('product_index/queries/representative?groupNo=3')).toEqual(items[1]),
  )

  const [{ sortKeyIndex: index, fields }] = shop.views[0].outputs.find(
    ({ name }) => name === 'product_index',
  ).queries
  const options = {
    ...createRangeOptions({ index, fields, prefixValues: [3n], limit: 1 }, undefined),
    hint: getIndexPattern(index),
  }
  const { executionStats } = await shop.db
    .collection('product_index')
    .find({}, options)
    .explain('executionStats')
  expect(executionStats).toMatchObject({ nReturned: 4, totalDocsExamined: 0 })
  expect(await getBody('product_index/keys/live?keys=2,999999,1')).toEqual({ live: ['2', '1'] })
})

test('questions are paginated newest first, with their counts and without hidden posts', async () => {
  const first = await getBody('qna_posts/queries/questions?productNo=1&limit=5')
  const second = await getBody(`qna_posts/queries/questions?productNo=1&limit=5&after=${first.next}`)
  expect([...first.items, ...second.items].map(({ key }) => Number(key))).toEqual([
    10, 9, 8, 7, 6, 4, 3, 2, 1,
  ])
  expect(second.next).toBeNull()
  expect(first.items[2]).toMatchObject({ isAdopted: true, counts: { answers: 1, views: 56 } })

  await shop.sql.community('update qna_post set is_hidden = true where post_no = 108')
  await waitUntil(async () =>
    expect(await getBody('qna_posts/8')).toMatchObject({ isAdopted: false, counts: { answers: 0 } }),
  )
})

test.each([
  'productNo=x',
  'productNo[$gt]=0',
  'productNo=1&kind=answer',
  'productNo=1&after=e30',
  'productNo=1&limit=0',
])('a query rejects %s', async (parameters) =>
  expect((await api.get(`/v1/qna_posts/queries/questions?${parameters}`)).status).toBe(400),
)

test('a change is served although its writer cannot reach the cache', async () => {
  await getBody('products/20')
  proxy.hang()
  await renameProduct(20, 'unreachable')
  await waitForName(20, 'unreachable')
  proxy.restore()
  await waitUntil(() => expect(writer.thor.services.health.getFailures()).toEqual([]))
})
