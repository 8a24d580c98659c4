import type { Network } from './network.ts'
import type { Scheduler } from './scheduler.ts'
import type { SeededRandom } from './seeded-random.ts'
import type { Servers } from './servers.ts'
import type { SimulatedProcess } from './simulated-process.ts'

/** What the clients of a process need from the simulated cluster. */
export interface ClusterInfrastructure {
  readonly scheduler: Scheduler
  readonly random: SeededRandom
  readonly network: Network
  readonly servers: Servers
  readonly processes: readonly SimulatedProcess[]
}
