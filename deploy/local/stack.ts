// Runs the shop example on local PostgreSQL, Kafka, MongoDB and Redis: npm run stack [-- --sharded]

import { randomBytes } from 'node:crypto'
import { mkdir, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { pino } from 'pino'
import { getErrorMessage } from '../../actors/core/error.ts'
import { createShutdownSignal } from '../../api/cli/common/exit.ts'
import { simulateBuyers } from '../../api/demo/buyers.ts'
import { simulateSellers } from '../../api/demo/sellers.ts'
import { parseShopSettings } from '../../api/demo/settings.ts'
import { KafkaBroker } from '../../runtime/adapters/kafka/broker.ts'
import { createSystemEnvironment } from '../../runtime/adapters/node/environment.ts'
import { waitForAbort } from '../../runtime/base/async-condition.ts'
import { HealthRegistry } from '../../runtime/observability/health-registry.ts'
import { parseClusterSettings, parseLocalSettings } from '../../runtime/process/settings.ts'
import { TaskSupervisor } from '../../runtime/supervision/task-supervisor.ts'
import { findFreePort } from './free-port.ts'
import { startServers } from './servers.ts'
import { openShopDatabases } from './shop-databases.ts'
import { REPOSITORY_ROOT, startThor } from './thor.ts'

const STATE_DIRECTORY = join(REPOSITORY_ROOT, '.thor')
const SETTINGS_FILE = join(STATE_DIRECTORY, 'stack.env')

const signal = createShutdownSignal()
const env = createSystemEnvironment(pino({ level: 'warn' }))
/** Stopped in reverse order. */
const resources: { stop(): Promise<void> }[] = []

async function trackResource<T extends (typeof resources)[number]>(startPromise: Promise<T>): Promise<T> {
  const resource = await startPromise
  resources.push(resource)
  signal.throwIfAborted()
  return resource
}

async function runStack(): Promise<void> {
  const { port, tokens } = parseLocalSettings(process.env)
  const { products, changesPerSecond } = parseShopSettings(process.env)
  const { sharded } = parseArgs({ options: { sharded: { type: 'boolean' } } }).values
  const directoryName = sharded ? 'stack-sharded' : 'stack'
  const dir = join(STATE_DIRECTORY, directoryName)
  await mkdir(dir, { recursive: true })

  console.log('Starting PostgreSQL, Kafka, MongoDB and Redis...')
  const { urls } = await trackResource(startServers({ dir, sharded }))
  const shop = await trackResource(openShopDatabases(urls.postgres, products))
  const variables = {
    THOR_PORT: String(port || (await findFreePort())),
    THOR_TOKEN: tokens[0] ?? randomBytes(16).toString('hex'),
    THOR_SOURCE_URL: shop.urls.catalog,
    THOR_SOURCE_COMMUNITY_URL: shop.urls.community,
    THOR_KAFKA_BROKERS: urls.kafka,
    THOR_MONGO_URL: urls.mongo,
    THOR_REDIS_URL: urls.redis,
  }
  const lines = Object.entries(variables).map(([name, value]) => `${name}=${value}\n`)
  await writeFile(SETTINGS_FILE, lines.join(''), { mode: 0o600 })
  resources.push({ stop: () => rm(SETTINGS_FILE, { force: true }) })

  console.log('Starting two Thor processes, and loading the shop...')
  const startProcess = (name: string, port: number, roles: string) =>
    trackResource(startThor({ port, variables, logFile: join(dir, `${name}.log`), args: ['--roles', roles] }))
  const { url } = await startProcess('thor-1', Number(variables.THOR_PORT), 'router,host,worker,api')
  await startProcess('thor-2', await findFreePort(), 'router,host,worker')
  while (!(await fetch(`${url}/readyz`, { signal })).ok) await env.sleep(100)

  console.log(formatWelcomeMessage(url, directoryName))
  if (changesPerSecond === 0) return waitForAbort(signal)
  const broker = new KafkaBroker(parseClusterSettings(variables).kafka)
  resources.push({ stop: () => broker.close() })
  const simulationOptions = { ...env, signal, changesPerSecond }
  const supervisor = new TaskSupervisor(env, new HealthRegistry(env))
  await Promise.all([
    supervisor.runPeriodically('simulated sellers', 0, signal, () =>
      simulateSellers(shop.databases, simulationOptions),
    ),
    supervisor.runPeriodically('simulated buyers', 0, signal, () =>
      simulateBuyers(shop.databases, broker, simulationOptions),
    ),
  ])
}

const formatWelcomeMessage = (url: string, directoryName: string) => `
Thor is ready at ${url}
Open that in a browser for the console, whose token is THOR_TOKEN in .thor/stack.env.
Simulated sellers and buyers are changing the shop. They do not modify products 1 to 100. In another terminal:

  set -a; . .thor/stack.env; set +a
  psql "$THOR_SOURCE_URL" -c 'update product_price set sale_price = 25000 where product_no = 1'
  curl ${url}/v1/products/1
  npx thor inspect product 1

Data and logs are in .thor/${directoryName}. Ctrl-C stops everything.`

try {
  await runStack()
} catch (error) {
  if (!signal.aborted) {
    console.error(getErrorMessage(error))
    process.exitCode = 1
  }
} finally {
  for (const resource of resources.reverse()) await resource.stop()
}
