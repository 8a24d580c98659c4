import { getDatabaseSources } from '../../../actors/view/accessors.ts'
import type { View } from '../../../actors/view/view.ts'
import { createHttpPeers } from '../../adapters/http/peers.ts'
import { KafkaBroker } from '../../adapters/kafka/broker.ts'
import { RedisCache } from '../../adapters/redis/cache.ts'
import { BullJobQueues } from '../../adapters/redis/job-queues.ts'
import type { Environment } from '../../base/environment.ts'
import { hasWriterRole, type Role } from '../../base/roles.ts'
import type { Ports } from '../ports.ts'
import type { ClusterSettings } from '../settings.ts'
import { connectOrThrow } from './connect-or-throw.ts'
import { openResources } from './resources.ts'
import { createSourcePorts, SourceConnectors } from './source-connectors.ts'
import { openStores } from './stores.ts'

const closeClient = (client: { close(): Promise<void> }) => client.close()

/** Connects to the real servers. Rejects, naming the server, if one that `roles` need is unreachable. */
export async function openCluster(
  env: Environment,
  views: readonly View[],
  settings: ClusterSettings,
  roles: readonly Role[],
): Promise<{ ports: Ports; close(): Promise<void> }> {
  const { namespace } = settings.options
  const isWriter = hasWriterRole(roles)
  const resources = new AsyncDisposableStack()
  try {
    const connectors = resources.use(new SourceConnectors({ env, views, variables: settings.variables }))
    const sources = isWriter ? getDatabaseSources(views) : []
    // Report an invalid URL before waiting for any server.
    for (const source of sources) connectors.get(source)
    const store = await openStores(views, settings, { isWriter, resources })
    const broker = resources.adopt(new KafkaBroker(settings.kafka), closeClient)
    const jobs = resources.adopt(new BullJobQueues(env, settings.redisUrl, namespace), closeClient)
    const cache = resources.adopt(new RedisCache(settings.cacheUrl, namespace, env.log), closeClient)
    // Workers and the API start without Kafka, so that the Highway does not depend on it.
    const needsKafka = roles.includes('router') || roles.includes('host')
    await Promise.all([
      cache.connect(),
      connectOrThrow('Redis', 'THOR_REDIS_URL', () => jobs.connect()),
      needsKafka && connectOrThrow('Kafka', 'THOR_KAFKA_BROKERS', () => broker.ping()),
      connectors.connect(sources),
    ])
    const peers = createHttpPeers(settings.tokens[0])
    return {
      ports: {
        env,
        store,
        cache,
        broker,
        jobs,
        peers,
        resources: openResources(views, settings, {
          store,
          broker: needsKafka ? broker : undefined,
          isWriter,
          clients: resources,
        }),
        ...createSourcePorts((source) => connectors.get(source)),
      },
      close: () => resources.disposeAsync(),
    }
  } catch (error) {
    // Not awaited: closing a client that is still connecting would delay the error.
    void resources.disposeAsync().catch(() => {})
    throw error
  }
}
