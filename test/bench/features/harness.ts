import { spawn } from 'node:child_process'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { runCommand } from '../../../deploy/local/command.ts'
import { findFreePort, LOOPBACK } from '../../../deploy/local/free-port.ts'
import { launchServer } from '../../../deploy/local/server.ts'
import { waitUntil } from '../../../deploy/local/wait-until.ts'
import { openHarness, SLOW_POLLING, TOKEN } from '../harness.ts'

const CLI_PATH = 'dist/api/cli/main.js'

/** Extends the main benchmark's harness with the built package's `thor start`, which loads and serves the shop. */
export async function openFeatureHarness(productCount, scale) {
  const base = await openHarness(productCount, true)
  const directory = await mkdtemp(join(tmpdir(), 'thor-features-'))
  const getDatabaseUrl = (name) => new URL(`/${name}`, base.servers.postgres.url).href
  const variables = {
    ...process.env,
    THOR_PORT: String(await findFreePort()),
    THOR_TOKEN: TOKEN,
    // Effectively unlimited, so that the results measure the work and not the rate limit.
    THOR_SWEEP_RATE: '10000000',
    THOR_SOURCE_URL: getDatabaseUrl('catalog'),
    THOR_SOURCE_COMMUNITY_URL: getDatabaseUrl('community'),
    THOR_KAFKA_BROKERS: base.servers.kafka.url,
    THOR_MONGO_URL: base.servers.mongo.url,
    THOR_REDIS_URL: base.servers.redis.url,
  }
  const launchedServers = []
  let cluster

  const harness = {
    ...base,
    directory,
    /** 1 or 10. It multiplies the sizes that do not derive from `productCount`. */
    scale,
    getDatabaseUrl,

    /** Runs a command to completion and returns its output. Throws if it fails. */
    runCli: (args, overrides = {}) =>
      runCommand([process.execPath, CLI_PATH, ...args], { env: { ...variables, ...overrides } }),

    /** Starts a long-running command and waits for `readyLine`. Uses a free port unless THOR_PORT is overridden. */
    async launchCli(args, readyLine, overrides = {}) {
      const port = overrides.THOR_PORT ?? String(await findFreePort())
      const env = { ...variables, ...overrides, THOR_PORT: port }
      const server = await launchServer({
        name: `thor ${args[0]}`,
        url: `http://${LOOPBACK}:${port}`,
        port,
        logFile: join(directory, `${port}.log`),
        readyLine,
        spawn: (options) => spawn(process.execPath, [CLI_PATH, ...args], { ...options, env }),
      })
      launchedServers.push(server)
      return server
    },

    /** Replaces the shop's Thor process with one that has `roles`. */
    async restartCluster(roles = 'router,host,worker,api') {
      await cluster?.stop()
      cluster = await harness.launchCli(['start', '--roles', roles], 'Started.', variables)
      base.urls.api = cluster.url
    },

    /** Returns the response body, parsed if it is JSON. Throws unless the status is 2xx. */
    async callApi(method, path, body?) {
      const response = await fetch(cluster.url + path, {
        method,
        headers: { authorization: `Bearer ${TOKEN}`, ...(body && { 'content-type': 'application/json' }) },
        body: body && JSON.stringify(body),
      })
      if (!response.ok)
        throw new Error(
          `${method} ${path.slice(0, 100)} returned ${response.status}: ${await response.text()}`,
        )
      return response.headers.get('content-type')?.includes('json') ? response.json() : response.text()
    },

    /** Like `waitUntilIdle`, but also waits for the history recorder, so that no background work remains. */
    async waitUntilHistoryIdle() {
      await base.waitUntilIdle()
      const caughtUpMs = { $gt: Date.now() - 1 }
      await base.sql('update product_price set sale_price = sale_price + 1 where product_no = 1')
      await waitUntil(() => base.db.collection('_thor.histories').findOne({ caughtUpMs }), SLOW_POLLING)
    },

    async close() {
      await Promise.all(launchedServers.map((server) => server.kill()))
      await base.close()
      await rm(directory, { recursive: true })
    },
  }
  try {
    await harness.restartCluster()
    await harness.waitUntilReady()
    await harness.waitUntilHistoryIdle()
    return harness
  } catch (error) {
    await harness.close()
    throw error
  }
}
