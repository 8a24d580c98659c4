import { execFile } from 'node:child_process'
import { afterAll, beforeAll, test } from 'vitest'
import { REPOSITORY_ROOT } from '../../../deploy/local/thor.ts'
import { createShopCluster } from '../../support/cluster/cluster.ts'
import { startProxy } from '../../support/faults/proxy.ts'

const EXIT_INVALID_INPUT = 2
const EXIT_UNAVAILABLE = 3
let shop
let unreachableServer

beforeAll(async () => {
  shop = await createShopCluster({ products: 1 })
  unreachableServer = await startProxy(shop.variables.THOR_REDIS_URL)
  unreachableServer.cut()
})
afterAll(async () => {
  await unreachableServer?.close()
  await shop?.close()
})

/** Runs `thor start` until it exits. Returns the exit code and the lines of stdout and stderr. */
function runStart(variables) {
  const env = { PATH: process.env.PATH, ...shop.variables, THOR_PORT: '0', ...variables }
  const args = ['api/cli/main.ts', 'start']
  return new Promise((resolve) =>
    execFile(
      process.execPath,
      args,
      { cwd: REPOSITORY_ROOT, env, timeout: 120_000 },
      (error, stdout, stderr) =>
        resolve({ code: error?.code, lines: (stdout + stderr).trimEnd().split('\n') }),
    ),
  )
}

test.concurrent.for([
  ['THOR_TOKEN is not set', { THOR_TOKEN: undefined }],
  ['THOR_REDIS_URL must be', { THOR_REDIS_URL: 'http://user:hunter2@127.0.0.1' }],
  ['THOR_SOURCE_COMMUNITY_URL is not set', { THOR_SOURCE_COMMUNITY_URL: '' }],
  ['THOR_MONGO_URL', { THOR_MONGO_URL: 'mongodb://user:hunter2@127.0.0.1:port' }],
])('an invalid setting prints one line: %s', async ([expectedMessage, variables], { expect }) => {
  const { code, lines } = await runStart(variables)
  expect({ code, lines }).toEqual({
    code: EXIT_INVALID_INPUT,
    lines: [expect.stringContaining(expectedMessage)],
  })
  expect(lines[0]).not.toContain('hunter2')
})

test.concurrent.for([
  ['MongoDB', 'THOR_MONGO_URL', 'mongodb://user:hunter2@'],
  ['Redis', 'THOR_REDIS_URL', 'redis://user:hunter2@'],
  ['Kafka', 'THOR_KAFKA_BROKERS', ''],
  ['PostgreSQL', 'THOR_SOURCE_COMMUNITY_URL', 'postgres://user:hunter2@'],
])('an unreachable %s prints one line that names it', async ([server, variable, prefix], { expect }) => {
  const { code, lines } = await runStart({ [variable]: `${prefix}127.0.0.1:${unreachableServer.port}` })
  expect({ code, lines }).toEqual({
    code: EXIT_UNAVAILABLE,
    lines: [expect.stringContaining(`${server} at ${variable}`)],
  })
  expect(lines[0]).not.toContain('hunter2')
})

test('a port that is in use prints one line that names the setting', async ({ expect }) => {
  expect(await runStart({ THOR_PORT: String(unreachableServer.port) })).toEqual({
    code: EXIT_INVALID_INPUT,
    lines: [expect.stringContaining('THOR_PORT')],
  })
})
