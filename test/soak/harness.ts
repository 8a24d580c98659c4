import { join } from 'node:path'
import { findFreePort, LOOPBACK } from '../../deploy/local/free-port.ts'
import { startKafka } from '../../deploy/local/kafka.ts'
import { initiateReplicaSet, startReplicaSetMember } from '../../deploy/local/mongo.ts'
import { startPostgres } from '../../deploy/local/postgres.ts'
import { startRedis } from '../../deploy/local/redis.ts'
import { openShopDatabases } from '../../deploy/local/shop-databases.ts'
import { startThor } from '../../deploy/local/thor.ts'
import { startProxy } from '../support/faults/proxy.ts'
import { SOURCE_ROLE, setUpSources } from './source-setup.ts'

const NAMESPACE = 'soak'
const TOKEN = 'soak-token'
/** Two hosts, so that partitions are reassigned while one of them is paused or dead. */
const ROLES = ['router', 'host', 'host', 'worker', 'api']

/** Starts the four servers, each behind a proxy, and creates the shop's databases. */
export async function startServers(directory, productCount, cleanup: AsyncDisposableStack) {
  const startServer = async (start, name, options = {}) => {
    const server = await start({ dir: join(directory, name), ...options })
    cleanup.defer(server.kill)
    return server
  }
  const startProxyTo = async (url) => {
    const proxy = await startProxy(url)
    cleanup.defer(proxy.close)
    return proxy
  }

  // Kafka and MongoDB clients connect to the address that the server advertises, so that must be the proxy's.
  const kafkaPort = await findFreePort()
  const kafkaProxy = await startProxyTo(`${LOOPBACK}:${kafkaPort}`)
  const settings = { 'advertised.listeners': `CLIENT://${kafkaProxy.url}` }
  const [postgres, redis, kafka, ...mongoMembers] = await Promise.all([
    startServer(startPostgres, 'postgres'),
    startServer(startRedis, 'redis'),
    startServer(startKafka, 'kafka', { port: kafkaPort, settings }),
    ...[1, 2, 3].map((number) =>
      startServer(startReplicaSetMember, `mongo-${number}`, { replicaSet: NAMESPACE }),
    ),
  ])
  const [postgresProxy, redisProxy, ...memberProxies] = await Promise.all(
    [postgres, redis, ...mongoMembers].map(({ url }) => startProxyTo(url)),
  )
  const memberPorts = memberProxies.map(({ port }) => port)
  await initiateReplicaSet(NAMESPACE, memberPorts)
  const shop = await openShopDatabases(postgres.url, productCount)
  cleanup.defer(shop.stop)
  await setUpSources(postgres.url, shop.databases)
  const getSourceUrl = (database) => `postgres://${SOURCE_ROLE}@${LOOPBACK}:${postgresProxy.port}/${database}`

  return {
    postgres,
    redis,
    kafka,
    mongoMembers,
    sql: shop.databases,
    proxies: {
      PostgreSQL: [postgresProxy],
      Kafka: [kafkaProxy],
      MongoDB: memberProxies,
      Redis: [redisProxy],
    },
    variables: {
      THOR_NAMESPACE: NAMESPACE,
      THOR_TOKEN: TOKEN,
      THOR_PARTITIONS: '4',
      THOR_SOURCE_URL: getSourceUrl('catalog'),
      THOR_SOURCE_COMMUNITY_URL: getSourceUrl('community'),
      THOR_KAFKA_BROKERS: kafkaProxy.url,
      THOR_MONGO_URL: `mongodb://${memberPorts.map((port) => `${LOOPBACK}:${port}`)}/${NAMESPACE}?replicaSet=${NAMESPACE}`,
      THOR_REDIS_URL: redisProxy.url,
    },
  }
}

/** Returns a function that starts a Thor process. Its `variables` override those of the cluster. */
export function createProcessStarter(directory, clusterVariables, cleanup: AsyncDisposableStack) {
  let processCount = 0
  return async ({ args, variables = {}, name = 'misconfigured' }) => {
    const logFile = join(directory, `${processCount++}-${name}.log`)
    const port = await findFreePort()
    const server = await startThor({ port, logFile, variables: { ...clusterVariables, ...variables }, args })
    cleanup.defer(server.kill)
    return Object.assign(server, { logFile })
  }
}

/** Starts one Thor process for each element of ROLES. */
export function startProcesses(startProcess) {
  return Promise.all(
    ROLES.map(async (role) =>
      Object.assign(await startProcess({ name: role, args: ['--roles', role] }), { role }),
    ),
  )
}

/** Sends a GET, or a POST if there is a `body`, and returns the parsed response. Throws unless it is 2xx or 404. */
export async function fetchJson({ url }, path, body?) {
  const method = body ? 'POST' : 'GET'
  const response = await fetch(url + path, {
    method,
    headers: { authorization: `Bearer ${TOKEN}`, ...(body && { 'content-type': 'application/json' }) },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(body ? 35_000 : 5000),
  })
  const responseBody = await response.json()
  if (response.ok || response.status === 404) return responseBody
  throw new Error(`${method} ${path.split('?')[0]} returned ${response.status}: ${responseBody.detail}`)
}
