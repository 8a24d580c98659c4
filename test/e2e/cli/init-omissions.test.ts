import { execFile } from 'node:child_process'
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import pg from 'pg'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { REPOSITORY_ROOT } from '../../../deploy/local/thor.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { createDatabase } from '../../support/cluster/servers.ts'
import { compileAsUser } from '../../support/compile-as-user.ts'
import { waitUntil } from '../../support/wait-until.ts'

/** Every credential's value starts with `hidden`. */
const SCHEMA = `
  create table region (id int primary key, name text, deleted bigint not null default 0);
  create table store (id int primary key, name text, "ApiKey" text, region_id int references region, "isDeleted" boolean);
  create table customer (id int primary key, email text, password_hash text, password_changed_at date,
    store_id int references store, deleted_at timestamptz);
  create table wallet (id int primary key, customer_id int references customer, card_title text, card_number text,
    is_deleted smallint not null default 0);
  create table segment (id int primary key, name text, deleted_at timestamptz);
  create table customer_segment (customer_id int references customer, segment_id int references segment,
    deleted_at timestamptz, primary key (customer_id, segment_id));
  create table authtoken_token (key text primary key, customer_id int unique references customer);
  create table orders (id int primary key, customer_id int references customer);
  create table order_line (id int primary key, order_id int references orders);
  create table login_events (id int primary key, customer_id int references customer);
  create table reading (id int primary key, customer_id int references customer) partition by hash (id);
  create table reading_all partition of reading for values with (modulus 1, remainder 0);
  create table bookmark (id int primary key, customer_id int references customer);
  insert into region values (1, 'North');
  insert into store values (1, 'Main', 'hidden-1', 1);
  insert into customer select n, n || '@example.com', 'hidden-2', '2026-01-02', 1 from generate_series(1, 20) n;
  insert into wallet values (1, 1, 'Travel', 'hidden-3');
  insert into segment values (1, 'New'), (2, 'Loyal');
  insert into customer_segment values (1, 1), (1, 2);
  insert into authtoken_token values ('hidden-4', 1);
  insert into reading select n, 1 + n % 20 from generate_series(1, 3000) n;
  insert into bookmark select n, 1 from generate_series(1, 1200) n;
  analyze`

let projectDirectory
let sourceUrl
let initOutput
let cluster
let node

const getConfigPath = (name = 'thor') => join(projectDirectory, `${name}.config.ts`)

async function runCli(configName, ...args) {
  const argv = ['api/cli/main.ts', ...args, '--config', getConfigPath(configName)]
  const env = { ...process.env, ...cluster?.variables, THOR_SOURCE_URL: sourceUrl }
  return (await promisify(execFile)(process.execPath, argv, { cwd: REPOSITORY_ROOT, env })).stdout
}

const waitForCustomer = (fields) =>
  waitUntil(async () => expect((await node.get('/v1/customers/1')).body).toMatchObject(fields))

beforeAll(async () => {
  projectDirectory = await mkdtemp(join(tmpdir(), 'thor-project-'))
  sourceUrl = await createDatabase()
  const pool = new pg.Pool({ connectionString: sourceUrl })
  await pool.query(SCHEMA).finally(() => pool.end())
  initOutput = await runCli('thor', 'init', 'customer')
  cluster = await createCluster({ config: getConfigPath(), sources: { main: sourceUrl } })
  await cluster.sql.main(await runCli('thor', 'check', '--sql'))
  node = await cluster.start()
  await node.waitUntilReady()
})

afterAll(async () => {
  await cluster?.close()
  await rm(projectDirectory, { recursive: true })
})

test('the generated view needs the token, and has no credential and no unbounded list', async () => {
  expect((await fetch(`${node.url}/v1/customers/1`)).status).toBe(401)
  expect((await node.get('/v1/customers/1')).body).toEqual({
    key: '1',
    customer: { email: '1@example.com', password_changed_at: '2026-01-02', store_id: 1 },
    store: { id: 1, name: 'Main', region_id: 1 },
    region: { id: 1, name: 'North' },
    segments: [
      { id: 1, name: 'New' },
      { id: 2, name: 'Loyal' },
    ],
    wallets: [{ id: 1, card_title: 'Travel' }],
  })
  expect(await compileAsUser(projectDirectory)).toEqual([])
})

test.each([
  /customer.password_hash is omitted, since .* credential.*--include customer.password_hash/,
  /store.ApiKey is omitted/,
  /wallet.card_number is omitted/,
  /authtoken_token is omitted, since .* credentials/,
  /orders is omitted, since .* without bound.*--include orders/,
  /login_events is omitted/,
  /reading is omitted, since it has about 150 rows per row of customer/,
  /bookmark is omitted, since it has about 1200 rows for one row of customer/,
  /Rows of customer that deleted_at marks as deleted are omitted/,
  /change access to 'public'/,
])('init reports %s', (message) => expect(initOutput).toMatch(message))

test('a soft-deleted row leaves the document, in the root and in every related table', async () => {
  await cluster.sql.main(
    'update wallet set is_deleted = 1; update segment set deleted_at = now() where id = 1',
  )
  await waitForCustomer({ wallets: [], segments: [{ id: 2 }] })
  await cluster.sql.main(
    'update customer_segment set deleted_at = now(); update store set "isDeleted" = true',
  )
  await waitForCustomer({ segments: [], store: null, region: null })
  await cluster.sql.main('update store set "isDeleted" = false')
  await waitForCustomer({ region: { name: 'North' } })
  await cluster.sql.main('update region set deleted = 1')
  await waitForCustomer({ region: null })
  await cluster.sql.main('update customer set deleted_at = now() where id = 1')
  await waitForCustomer({ status: 404 })
})

test("changing access to 'public' publishes the documents, and keeps their definition", async () => {
  const readStamp = async () => (await cluster.db.collection('customers').findOne({ _id: 2n }))._thor
  await cluster.waitForConvergence()
  await node.stop()
  const { definition } = await readStamp()
  const config = await readFile(getConfigPath(), 'utf8')
  await writeFile(getConfigPath('public'), config.replace("access: 'token'", "access: 'public'"))
  const publicNode = await cluster.spawn({ config: getConfigPath('public') })
  await publicNode.waitUntilReady()
  await cluster.sql.main("update customer set email = 'new@example.com' where id = 2")
  await waitUntil(async () =>
    expect(await (await fetch(`${publicNode.url}/v1/customers/2`)).text()).toContain('new@example.com'),
  )
  expect(await readStamp()).toMatchObject({ definition })
})

test('--include selects an omitted table or column, and rejects an unknown name', async () => {
  const include = (...names) =>
    runCli('included', 'init', 'customer', '--force', '--json', '--include', ...names)
  expect(JSON.parse(await include('orders', 'public.store.ApiKey', 'region.deleted')).fields).toContain(
    'orders',
  )
  const config = await readFile(getConfigPath('included'), 'utf8')
  expect(config).toContain('store.ApiKey')
  expect(config).not.toContain(".where('region.deleted'")
  await expect(include('store.key')).rejects.toThrow('--include has "store.key"')
})

test('a view of orders keeps their lines', async () => {
  expect(JSON.parse(await runCli('orders', 'init', 'orders', '--force', '--json')).fields).toContain(
    'orderLines',
  )
})
