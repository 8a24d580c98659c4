import { spawn } from 'node:child_process'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { findFreePort } from '../../../deploy/local/free-port.ts'
import { REPOSITORY_ROOT } from '../../../deploy/local/thor.ts'
import { createCluster, TOKEN } from '../../support/cluster/cluster.ts'
import { customerView } from '../../support/fixtures/customer.config.ts'
import { waitUntil } from '../../support/wait-until.ts'

const getPaths = (key) =>
  [
    `/${key}`,
    `?keys=${key}`,
    `/keys/live?keys=${key}`,
    `/${key}/history`,
    `/${key}/lowest`,
    '/queries/all',
    `/queries/find?email=${key}@example.com`,
  ].map((path) => `/v1/customers${path}`)

let cluster
let node

beforeAll(async () => {
  cluster = await createCluster({ views: [customerView] })
  await cluster.sql.main(`create table customer (id int primary key, name text, email text, balance int);
    insert into customer values (1, 'Ann', '1@example.com', 50)`)
  node = await cluster.start()
  await node.waitUntilReady()
  for (const path of getPaths(1)) await waitUntil(async () => expect((await node.get(path)).status).toBe(200))
})
afterAll(() => cluster?.close())

test('every route of a token output answers 401 alike for a live, an absent and an invalid key', async () => {
  const bodies = new Set()
  for (const path of ['1', '404', 'invalid'].flatMap(getPaths)) {
    for (const method of ['GET', 'HEAD']) {
      for (const headers of [{}, { authorization: 'Bearer wrong' }, { 'if-none-match': '*' }]) {
        const response = await fetch(node.url + path, { method, headers })
        expect([response.status, response.headers.get('etag')], `${method} ${path}`).toEqual([401, null])
        expect(response.headers.get('www-authenticate')).toBe('Bearer')
        if (method === 'GET') bodies.add(await response.text())
      }
    }
  }
  expect(bodies.size).toBe(1)
})

test('with the token, responses can be revalidated, and no shared cache may store them', async () => {
  for (const path of [...getPaths(1), '/v1/customers/404']) {
    expect((await node.get(path)).headers.get('cache-control'), path).toBe('private, no-cache')
  }
  const { body, headers } = await node.get('/v1/customers/1')
  expect(body).toMatchObject({ email: '1@example.com', profile: { name: 'Ann' } })
  const revalidation = await fetch(`${node.url}/v1/customers/1`, {
    headers: { authorization: `Bearer ${TOKEN}`, 'if-none-match': headers.get('etag') },
  })
  expect([revalidation.status, revalidation.headers.get('cache-control')]).toEqual([304, 'private, no-cache'])
})

test('another output of the same view stays public', async () => {
  const response = await fetch(`${node.url}/v1/profiles/1`)
  expect(await response.json()).toEqual({ key: '1', name: 'Ann' })
  expect(response.headers.get('cache-control')).toBe('no-cache')
})

test('a public output cannot merge a token output', async () => {
  const views = [customerView.output('cards', { fields: ['name'], merge: { customer: 'customers' } })]
  await expect(createCluster({ views })).rejects.toThrow(/Output "cards".*"merge.customer".*access: 'token'/)
})

test('OpenAPI declares the token and the 401 on exactly the routes of the token output', async () => {
  const { paths } = await (await fetch(`${node.url}/docs/json`)).json()
  const getOperations = (output) =>
    Object.keys(paths)
      .filter((path) => path.startsWith(`/v1/${output}`))
      .map((path) => [paths[path].get.security, Object.keys(paths[path].get.responses)])
  expect(getOperations('customers')).toEqual(Array(7).fill([[{ token: [] }], ['200', '401']]))
  expect(getOperations('profiles')).toEqual(Array(2).fill([undefined, ['200']]))
})

test('a process without THOR_TOKEN serves a token output only to same-origin requests on loopback', async () => {
  const port = await findFreePort()
  const config = join(REPOSITORY_ROOT, 'test/support/fixtures/customer.config.ts')
  await cluster.sql.main(`create publication ${cluster.namespace}dev_main for table customer`)
  const variables = { THOR_TOKEN: '', THOR_NAMESPACE: `${cluster.namespace}dev`, THOR_PORT: String(port) }
  const devProcess = spawn(process.execPath, ['api/cli/main.ts', 'dev', '--config', config], {
    cwd: REPOSITORY_ROOT,
    env: { ...process.env, ...cluster.variables, ...variables },
  })
  onTestFinished(() => void devProcess.kill('SIGKILL'))
  const getStatus = async (headers) =>
    (await fetch(`http://127.0.0.1:${port}/v1/customers/1`, { headers })).status
  await waitUntil(async () => expect(await getStatus({})).toBe(200))
  expect(await getStatus({ origin: 'http://shop.example' })).toBe(403)
})

test('the console reads the documents of a token output', async () => {
  expect((await node.get('/ops/console/comparison/customer/1')).text).toContain('1@example.com')
})
