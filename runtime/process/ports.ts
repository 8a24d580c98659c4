import type { DatabaseSource } from '../../actors/view/source.ts'
import type { Environment } from '../base/environment.ts'
import type { Broker } from '../ports/broker.ts'
import type { Cache } from '../ports/cache.ts'
import type { JobQueues } from '../ports/jobs.ts'
import type { Peers } from '../ports/peers.ts'
import type { SourceConnector } from '../ports/source-connector.ts'
import type { SourceDatabase } from '../ports/source-database.ts'
import type { Store } from '../ports/store.ts'
import type { ClusterResources } from './safeguards/cluster-claims.ts'

/** Everything outside the process. A profile supplies an adapter for each port. */
export interface Ports {
  readonly env: Environment
  readonly store: Store
  readonly cache: Cache
  readonly broker: Broker
  readonly jobs: JobQueues
  readonly peers: Peers
  /** Absent if the servers are in memory, where nothing can share them. */
  readonly resources?: ClusterResources
  readonly getDatabase: (source: DatabaseSource) => SourceDatabase
  readonly getConnector: (source: DatabaseSource) => SourceConnector
}
