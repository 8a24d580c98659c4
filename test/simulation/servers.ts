import { MemoryBroker } from '../../runtime/adapters/memory/broker.ts'
import { MemoryJobQueues } from '../../runtime/adapters/memory/job-queues.ts'
import { MemoryClaimStorage } from './claim-storage.ts'
import { createEvictableCache } from './evictable-cache.ts'
import { MemorySource } from './memory-source.ts'
import { RestorableStore } from './restorable-store.ts'
import type { Scheduler } from './scheduler.ts'

/** The state that survives a process crash. Replacing a member simulates the loss of its data. */
export function createServers(scheduler: Scheduler) {
  const env = scheduler.createEnvironment('server')
  return {
    env,
    store: new RestorableStore('store'),
    broker: new MemoryBroker(env),
    jobs: new MemoryJobQueues(env),
    cache: createEvictableCache(env),
    catalog: new MemorySource(scheduler, 'catalog'),
    community: new MemorySource(scheduler, 'community'),
    /** By the name of the server that holds it. */
    claims: {
      store: new MemoryClaimStorage(),
      broker: new MemoryClaimStorage(),
      jobs: new MemoryClaimStorage(),
    },
  }
}

export type Servers = ReturnType<typeof createServers>
export const SERVER_NAMES = ['store', 'broker', 'jobs', 'cache', 'catalog', 'community', 'peer'] as const
