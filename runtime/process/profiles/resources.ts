import { getAllStoreNames, getDocumentStoreNames } from '../../../actors/view/storage.ts'
import type { View } from '../../../actors/view/view.ts'
import type { KafkaBroker } from '../../adapters/kafka/broker.ts'
import { RedisClaimStorage } from '../../adapters/redis/claim.ts'
import type { Store } from '../../ports/store.ts'
import { getSignalsTopic } from '../../state/stream-ids.ts'
import type { ClusterResources, ExclusiveResource } from '../safeguards/cluster-claims.ts'
import { type ClusterSettings, getStoreSetting } from '../settings.ts'

const CLAIM_ID = 'claim'

interface Options {
  readonly store: Store
  /** Absent if the process does not depend on Kafka. */
  readonly broker: KafkaBroker | undefined
  readonly isWriter: boolean
  /** Closes the clients. */
  readonly clients: AsyncDisposableStack
}

/** Everything that this process uses, and that two clusters must not share. */
export function openResources(
  views: readonly View[],
  { mongoUrl, redisUrl, cacheUrl, variables, options: { namespace } }: ClusterSettings,
  { store, broker, isWriter, clients }: Options,
): ClusterResources {
  function openStore(variable: string, storeName?: string): ExclusiveResource {
    const records = store.records.getClaims(storeName)
    return {
      variable,
      storeName,
      claimLocation: 'the collection _thor.cluster there',
      read: async () => (await records.find({ id: CLAIM_ID })).map(({ id: _, ...claim }) => claim)[0],
      write: (claim) => records.upsert([{ id: CLAIM_ID, set: claim }]),
    }
  }

  function openRedis(variable: string, url: string): ExclusiveResource {
    const storage = clients.adopt(new RedisClaimStorage(url, namespace), (client) => client.close())
    return {
      variable,
      claimLocation: `the Redis keys with the prefix "${namespace}:"`,
      read: () => storage.read(),
      write: (claim) => storage.write(claim),
    }
  }

  const outputs = views.flatMap((view) => view.outputs)
  const others = [openRedis('THOR_REDIS_URL', redisUrl)]
  if (cacheUrl !== redisUrl) others.push({ ...openRedis('THOR_CACHE_URL', cacheUrl), isOptional: true })
  for (const name of getAllStoreNames(outputs)) {
    const { variable, url } = getStoreSetting(variables, name)
    const isOptional = !isWriter || !getDocumentStoreNames(outputs).includes(name)
    if (url) others.push({ ...openStore(variable, name), isOptional })
  }
  if (broker) {
    const topic = getSignalsTopic(namespace)
    others.push({
      variable: 'THOR_KAFKA_BROKERS',
      claimLocation: `the topic ${topic}`,
      ...broker.getClaimStorage(topic, `${namespace}.cluster`),
    })
  }
  return {
    storeAddress: getStoreAddress(mongoUrl, namespace),
    mainStore: openStore('THOR_MONGO_URL'),
    others,
  }
}

/** Omits the credentials and the options. */
function getStoreAddress(mongoUrl: string, namespace: string): string {
  const [, hosts = '', database] = /\/\/(?:[^/]*@)?([^/?]*)\/?([^?]*)/.exec(mongoUrl) ?? []
  return `${hosts.split(',').sort().join()}/${database || namespace}`
}
