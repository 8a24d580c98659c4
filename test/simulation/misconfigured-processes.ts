import { isDue } from '../../actors/core/stamp.ts'
import { Thor } from '../../runtime/process/thor.ts'
import { MemoryClaimStorage } from './claim-storage.ts'
import { MemorySource } from './memory-source.ts'
import { Network } from './network.ts'
import { requirePortMethod } from './port-methods.ts'
import { createPorts } from './ports.ts'
import { RestorableStore } from './restorable-store.ts'
import type { SimulatedCluster } from './simulated-cluster.ts'
import { isRefusal, SimulatedProcess } from './simulated-process.ts'
import { mistypedProduct, product } from './view.ts'

/** Any other call counts as a write. */
const READ_METHODS = new Set([
  requirePortMethod('claim', 'read'),
  requirePortMethod('records', 'find'),
  requirePortMethod('documents', 'sampleLiveKeys'),
  requirePortMethod('documents', 'readStamps'),
  requirePortMethod('source', 'getSlotState'),
  requirePortMethod('source', 'readServer'),
  requirePortMethod('source', 'readSections'),
])

export function startWithTypo(cluster: SimulatedCluster): Promise<void> {
  return assertRemovalIsRefused(cluster, 'a definition that removes every product', { view: mistypedProduct })
}

export async function startOnWrongSource(cluster: SimulatedCluster): Promise<void> {
  const servers = { ...cluster.servers, catalog: new MemorySource(cluster.scheduler, 'staging') }
  await assertRemovalIsRefused(cluster, 'an empty copy of the catalog', { servers })
}

/** It has its own store, and shares every other server. */
export async function startSecondCluster(cluster: SimulatedCluster): Promise<void> {
  const claims = { ...cluster.servers.claims, store: new MemoryClaimStorage() }
  const isClaimed = claims.broker.claim !== undefined
  const servers = { ...cluster.servers, claims, store: new RestorableStore('second store') }
  const write = await findFirstWrite(cluster, { servers })
  if (write && isClaimed) cluster.failRun('unsafe-start', `A second cluster called ${write}`)
}

/** The refusal depends on a sample, so it is certain only if some document is live and current throughout. */
async function assertRemovalIsRefused(cluster: SimulatedCluster, mistake: string, overrides): Promise<void> {
  const { servers, keys, alarms, storeFaultCount } = cluster
  const readStamps = () => servers.store.getCollection(product, product.outputs[0]).readStamps(keys)
  const initialStamps = await readStamps()
  const write = await findFirstWrite(cluster, overrides)
  if (!write || alarms.hasClockJumped || cluster.storeFaultCount !== storeFaultCount) return
  const now = new Date(servers.catalog.now())
  for (const [key, stamp] of await readStamps()) {
    if (
      stamp.revision === initialStamps.get(key)?.revision &&
      stamp.live &&
      !stamp.owed &&
      !isDue(stamp, now)
    )
      cluster.failRun('unsafe-start', `A process with ${mistake} called ${write}`)
  }
}

/** Starts a process, and ends it just before its first write. Returns that call, or undefined if it is refused. */
async function findFirstWrite(cluster: SimulatedCluster, { servers = cluster.servers, view = product }) {
  const { scheduler, random } = cluster
  const process = new SimulatedProcess(scheduler, 'misconfigured')
  const network = new Network(scheduler)
  const firstWrite = Promise.withResolvers<string | undefined>()
  network.selectFault = (_caller, server, method) => {
    if (READ_METHODS.has(method)) return { replyDelayMs: random.pick([0, 0, 30]) }
    firstWrite.resolve(`${server}.${method}`)
    return { requestDelayMs: Infinity }
  }
  const ports = createPorts({ scheduler, random, network, servers, processes: [] }, process)
  new Thor(ports, [view], { roles: [random.pick(['router', 'host', 'worker'])] })
    .start(process.name)
    .catch((error) => {
      if (!isRefusal(error)) throw error
      cluster.recordEvent('refused start', error)
      firstWrite.resolve(undefined)
    })
  return firstWrite.promise.finally(() => (process.state = 'dead'))
}
