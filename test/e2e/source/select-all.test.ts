import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { createCluster } from '../../support/cluster/cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const config = join(import.meta.dirname, '../../support/fixtures/select-all.config.ts')

let cluster
let thor
const getProduct = async (key) => (await thor.get(`/v1/products/${key}`)).body

/** The document of a product whose only part has the same id and price. */
function createExpectedProduct(id, price, addedColumns = {}) {
  const product = { id, price, ...addedColumns }
  const part = { id, product_id: id, ...addedColumns }
  return {
    key: String(id),
    row: product,
    listed: product,
    nested: { product, parts: [part], whole: product },
  }
}

async function setPrice(id, price) {
  await cluster.sql.main('update product set price = $1 where id = $2', [price, id])
  await waitUntil(async () => expect((await getProduct(id)).row.price).toBe(price))
}

beforeAll(async () => {
  cluster = await createCluster({ config })
  await cluster.sql.main(`
    create table product (id int primary key, price int);
    create table part (id int, product_id int, primary key (product_id, id));
    create view listed as select * from product;
    insert into product values (1, 10), (2, 20);
    insert into part values (1, 1), (2, 2)`)
  thor = await cluster.spawn()
  await thor.waitUntilReady()
})
afterAll(() => cluster?.close())

test('an added column is not published by a running process', async () => {
  await cluster.sql.main(`
    alter table product add column currency text default 'EUR';
    alter table part add column currency text default 'EUR';
    create or replace view listed as select * from product`)
  await setPrice(1, 11)
  expect(await getProduct(1)).toEqual(createExpectedProduct(1, 11))
  expect((await thor.get('/ops/dead-letters/product')).body.deadLetters).toEqual([])
})

test('nor by a process that starts afterwards, and `thor audit` and `thor explain` agree', async () => {
  await thor.stop()
  thor = await cluster.spawn()
  await setPrice(2, 21)
  expect(await getProduct(2)).toEqual(createExpectedProduct(2, 21))
  for (const args of [['audit'], ['explain', 'product', '1']]) {
    const { code, stdout, stderr } = await cluster.runCli([...args, '--config', config])
    expect(code, stdout + stderr).toBe(0)
  }
})

test('a new version publishes the column in every document', async () => {
  await thor.stop()
  thor = await cluster.spawn({ variables: { PRODUCT_VERSION: '2' } })
  await waitUntil(async () =>
    expect([await getProduct(1), await getProduct(2)]).toEqual([
      createExpectedProduct(1, 11, { currency: 'EUR' }),
      createExpectedProduct(2, 21, { currency: 'EUR' }),
    ]),
  )
})

test('a dropped column is an outage that keeps the documents, until a new version', async () => {
  await cluster.sql.main('alter table part drop column currency; update product set price = 12 where id = 1')
  await waitUntil(async () =>
    expect((await thor.get('/ops/health')).text).toMatch(/currency does not exist.*increase the version/i),
  )
  expect(await getProduct(1)).toEqual(createExpectedProduct(1, 11, { currency: 'EUR' }))

  await thor.stop()
  thor = await cluster.spawn({ variables: { PRODUCT_VERSION: '3' } })
  await waitUntil(async () => {
    const { row, nested } = await getProduct(1)
    expect([row.price, nested.parts]).toEqual([12, [{ id: 1, product_id: 1 }]])
  })
})
