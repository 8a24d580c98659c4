import { pino } from 'pino'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import shop, { orderTotals, reviewsWritten } from '../../actors/shop/index.ts'
import { compileViews } from '../../actors/view/config.ts'
import { simulateBuyers } from '../../api/demo/buyers.ts'
import { seedShop } from '../../api/demo/generator.ts'
import { createSystemEnvironment } from '../../runtime/adapters/node/environment.ts'
import { openEmbedded } from '../../runtime/process/profiles/embedded.ts'
import { Thor } from '../../runtime/process/thor.ts'

const env = createSystemEnvironment(pino({ level: 'silent' }))
const views = compileViews(shop)
const waitUntil = (assertions) => vi.waitFor(assertions, { timeout: 30_000, interval: 10 })

let embedded
let databases
let thor

beforeAll(async () => {
  embedded = await openEmbedded(env, views)
  databases = { catalog: embedded.sql, community: embedded.sql }
  await seedShop(databases, { products: 101 })
  await embedded.sql("update product set status = 'selling', is_shown = true where product_no = 101")
  thor = new Thor(embedded.ports, views)
  await thor.start('http://127.0.0.1:0')
  await waitUntil(() => expect(thor.services.loadStatus.loading).toEqual([]))
  // From here on, only a message can signal a review.
  await embedded.sql('alter table product_rating disable trigger user')
})
afterAll(async () => {
  await thor?.stop()
  await embedded?.close()
})

async function readFields(name, key) {
  const view = views.find(({ outputs }) => outputs.some((output) => output.name === name))
  const output = view.outputs.find((candidate) => candidate.name === name)
  return (await embedded.ports.store.getCollection(view, output).readDocuments([key])).get(key).fields
}

async function publishMessages({ name }, ...messages) {
  const { broker } = embedded.ports
  await broker.ensureTopic(name, 1)
  await broker.publish(
    name,
    messages.map((message) => ({ partition: 0, value: Buffer.from(JSON.stringify(message)) })),
  )
}

test('a review message dirties the rating', async () => {
  await embedded.script(`delete from product_rating where product_no = 1;
    insert into product_rating (product_no, review_count, star_total) values (1, 2, 7)`)
  await publishMessages(reviewsWritten, { productNo: 1 })
  await waitUntil(async () =>
    expect((await readFields('products', '1')).rating).toEqual({ average: 3.5, count: 2 }),
  )
})

test('the newest order total is in the stats, and not on the card', async () => {
  const createTotal = (productNo, version, count) => ({ productNo, version, count })
  await publishMessages(orderTotals, createTotal(1, 2, 20))
  await waitUntil(async () => expect((await readFields('product_stats', '1')).orders?.count).toBe(20))
  await publishMessages(orderTotals, createTotal(1, 1, 10), createTotal(2, 1, 5))
  await waitUntil(async () => expect((await readFields('product_stats', '2')).orders?.count).toBe(5))
  expect((await readFields('product_stats', '1')).orders.count).toBe(20)
  expect(await readFields('products', '1')).not.toHaveProperty('orders')
})

test('simulated buyers view, like, review, order and ask, and the documents reflect it', async () => {
  const before = await readFields('product_stats', '101')
  const controller = new AbortController()
  const options = { ...env, signal: controller.signal, changesPerSecond: 400 }
  const simulation = simulateBuyers(databases, embedded.ports.broker, options)
  await waitUntil(async () => {
    const { views: viewCount, likes, reviews, orders } = await readFields('product_stats', '101')
    expect(reviews).toBeGreaterThan(before.reviews)
    expect(orders?.count).toBeGreaterThan(0)
    expect(viewCount).toBeGreaterThan(before.views)
    expect(likes).toBeGreaterThan(before.likes)
    const [{ question }] = await embedded.sql(
      'select min(question_no)::text as question from qna_answer join qna_post using (post_no) where product_no = 101',
    )
    expect(await readFields('qna_counts', question)).toMatchObject({ answers: 1, views: 1 })
  }).finally(() => controller.abort())
  await simulation
})

test('an unreadable message is listed, and listed again if its replay fails', async () => {
  const { deadMessages } = thor.services
  const listMessages = async () => (await deadMessages.list({ limit: 10 })).messages
  const expectedMessage = {
    topic: 'orders.totals',
    readerName: 'inbox.orders.totals',
    cause: expect.stringContaining('count'),
  }
  await publishMessages(orderTotals, { productNo: 1, version: 3, count: 'many' })
  await waitUntil(async () => expect(await listMessages()).toMatchObject([expectedMessage]))
  expect(await deadMessages.replay({ limit: 10 })).toEqual({ replayed: 1, rest: null })
  await waitUntil(async () => expect(await listMessages()).toMatchObject([expectedMessage, expectedMessage]))
})
