import { execFile } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { MongoClient } from 'mongodb'
import pg from 'pg'
import { pino } from 'pino'
import { expect } from 'vitest'
import { getDatabaseSources } from '../../../actors/view/accessors.ts'
import { compileViews } from '../../../actors/view/config.ts'
import { loadViews } from '../../../api/cli/common/load-views.ts'
import { seedShop } from '../../../api/demo/generator.ts'
import { serve } from '../../../api/http/serve.ts'
import { findFreePort } from '../../../deploy/local/free-port.ts'
import { REPOSITORY_ROOT, startThor } from '../../../deploy/local/thor.ts'
import { createSystemEnvironment } from '../../../runtime/adapters/node/environment.ts'
import { ROLES } from '../../../runtime/base/roles.ts'
import { openCluster } from '../../../runtime/process/profiles/cluster.ts'
import { parseClusterSettings } from '../../../runtime/process/settings.ts'
import { Thor } from '../../../runtime/process/thor.ts'
import { waitUntil } from '../wait-until.ts'
import { findDrift } from './drift.ts'
import { createDatabase, servers } from './servers.ts'

export const TOKEN = 'test-token'

/** Creates an HTTP client that authenticates with `TOKEN` and parses JSON responses. */
export function createClient(url) {
  const call = async (method, path, body?) => {
    const headers = { authorization: `Bearer ${TOKEN}`, ...(body && { 'content-type': 'application/json' }) }
    const response = await fetch(url + path, { method, headers, body: body && JSON.stringify(body) })
    const text = await response.text()
    const isJson = response.headers.get('content-type')?.includes('json')
    return {
      status: response.status,
      headers: response.headers,
      text,
      body: isJson ? JSON.parse(text) : undefined,
    }
  }
  return {
    url,
    call,
    get: (path) => call('GET', path),
    post: (path, body?) => call('POST', path, body),
    waitUntilReady: () => waitUntil(async () => expect((await call('GET', '/readyz')).status).toBe(200)),
  }
}

/**
 * Creates an isolated cluster on the shared servers: a unique namespace and an empty database per source.
 * `views` defaults to those of the `config` file, which `spawn` requires. `sources` overrides source URLs by name.
 */
export async function createCluster({
  config = undefined,
  views: viewBuilders = undefined,
  variables: clusterVariables = {},
  sources = {},
}) {
  const views = viewBuilders ? compileViews({ views: viewBuilders }) : await loadViews(config)
  const namespace = `t${randomBytes(6).toString('hex')}`
  const logDirectory = await mkdtemp(join(tmpdir(), 'thor-test-'))
  const urls = { ...sources }
  for (const { name } of getDatabaseSources(views)) urls[name] ??= await createDatabase()
  const pools = Object.entries(urls).map(([name, url]) => [
    name,
    new pg.Pool({ connectionString: url }).on('error', () => {}),
  ])
  const variables = {
    THOR_NAMESPACE: namespace,
    THOR_TOKEN: TOKEN,
    THOR_PARTITIONS: '4',
    // The background audit would mask a missed update. An empty value selects the default rate.
    THOR_AUDIT_RATE: '0',
    THOR_KAFKA_BROKERS: servers.kafka,
    THOR_MONGO_URL: servers.mongo,
    THOR_REDIS_URL: servers.redis,
    ...Object.fromEntries(
      Object.entries(urls).map(([name, url]) => [`THOR_SOURCE_${name.toUpperCase()}_URL`, url]),
    ),
    ...clusterVariables,
  }
  const mongo = new MongoClient(variables.THOR_MONGO_URL)
  const runningProcesses = new Set()
  const logs = []
  const logger = pino({ level: 'info' }, { write: (line) => void logs.push(JSON.parse(line)) })
  const env = createSystemEnvironment(logger)

  return {
    views,
    namespace,
    urls,
    variables,
    /** The log records of all processes created by `start`. */
    logs,
    getLostChangeAlarms: () => logs.filter(({ alarm }) => alarm === 'lost-changes'),
    db: mongo.db(namespace),
    /** By source name, a function that runs SQL and returns the rows. */
    sql: Object.fromEntries(
      pools.map(([name, pool]) => [name, async (text, values?) => (await pool.query(text, values)).rows]),
    ),

    /** Starts Thor in the test's process. `wrap` receives its ports first, to `intercept` their methods. */
    async start({
      roles = ROLES,
      variables: processVariables = {},
      views: processViews = views,
      wrap = (ports, _views?) => ports,
    } = {}) {
      const settings = parseClusterSettings({ ...variables, THOR_PORT: '0', ...processVariables })
      const profile = await openCluster(env, processViews, settings, roles)
      const thor = new Thor(wrap(profile.ports, processViews), processViews, { ...settings.options, roles })
      const server = await serve(thor, settings, { logger }).catch(async (error) => {
        await profile.close()
        throw error
      })
      const node = {
        ...createClient(server.url),
        thor,
        async stop() {
          if (!runningProcesses.delete(node)) return
          await server.stop()
          await profile.close()
        },
      }
      runningProcesses.add(node)
      return node
    },

    /** Runs `thor start` as a child process, which can be killed, suspended and restarted. */
    async spawn({ roles = ROLES, variables: processVariables = {}, config: processConfig = config } = {}) {
      const port = await findFreePort()
      const logFile = join(logDirectory, `${port}.log`)
      const args = ['--config', processConfig, '--roles', roles.join()]
      const server = await startThor({
        port,
        logFile,
        args,
        variables: { ...variables, ...processVariables },
      })
      runningProcesses.add({ stop: server.kill })
      return Object.assign(server, createClient(server.url), { log: () => readFile(logFile, 'utf8') })
    },

    /** Runs the CLI against this cluster. */
    runCli: (args, processVariables = {}) =>
      new Promise((resolve) => {
        const options = { cwd: REPOSITORY_ROOT, env: { ...process.env, ...variables, ...processVariables } }
        execFile(process.execPath, ['api/cli/main.ts', ...args], options, (error, stdout, stderr) =>
          resolve({ code: error?.code ?? 0, stdout, stderr }),
        )
      }),

    /** Waits until every stored document equals a fresh build. */
    async waitForConvergence(expectedViews = views) {
      const profile = await openCluster(env, expectedViews, parseClusterSettings(variables), ['worker'])
      try {
        await waitUntil(async () => expect(await findDrift(profile.ports, expectedViews)).toEqual([]))
      } finally {
        await profile.close()
      }
    },

    async close() {
      await Promise.all([...runningProcesses].map((node) => node.stop()))
      for (const [, pool] of pools) {
        const dropSlotsSql =
          'select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database()'
        await waitUntil(() => pool.query(dropSlotsSql), 2000).catch(() => {})
        await pool.end()
      }
      await mongo.close()
      await rm(logDirectory, { recursive: true })
    },
  }
}

/** Creates a cluster with the built-in shop's views and seed data. */
export async function createShopCluster({ products = 300, ...options } = {}) {
  const cluster = await createCluster({ config: join(REPOSITORY_ROOT, 'thor.config.ts'), ...options })
  await seedShop(cluster.sql, { products })
  return cluster
}
