import { DEFAULT_OPTIONS } from '../../runtime/base/options.ts'
import { getHostsGroup } from '../../runtime/messaging/signal-codec.ts'
import { getSignalsTopic } from '../../runtime/state/stream-ids.ts'
import { findDisplayMismatch } from './display-requests.ts'
import type { SimulatedCluster, Violation } from './simulated-cluster.ts'
import { product } from './view.ts'

/** Returns the rule that would be violated if the run ended now, or undefined if the cluster has converged. */
export async function findViolation(cluster: SimulatedCluster): Promise<Violation | undefined> {
  const pendingWork = await findPendingWork(cluster)
  if (pendingWork) return { rule: 'stuck', message: pendingWork }
  const mismatch = (await findStoreMismatch(cluster)) ?? (await findDisplayMismatch(cluster))
  return mismatch ? { rule: 'incomplete', message: mismatch } : undefined
}

async function findPendingWork({ network, processes, sources, servers }: SimulatedCluster) {
  if (network.hasActiveFaults) return 'A network fault is still active'
  for (const { name, isServing, thor } of processes) {
    if (!isServing) return `${name} is not running`
    if (thor.services.actorSystems.get(product.name).activeActors.size > 0) return `${name} has active actors`
    if (thor.services.roles.includes('api') && thor.services.loadStatus.loading.length > 0)
      return `${name} is waiting for the initial load`
  }
  if (!sources.every((source) => source.isDrained)) return 'A replication slot is not drained'
  const offsets = await servers.broker.getOffsets(
    getSignalsTopic(DEFAULT_OPTIONS.namespace),
    getHostsGroup(DEFAULT_OPTIONS.namespace),
  )
  if (offsets.some(({ high, committed = 0 }) => committed < high)) return 'A signal offset is not committed'
  const [sweep] = await servers.store.records.sweeps.find({ state: 'running' })
  return sweep && `Sweep "${sweep.id}" is still running`
}

async function findStoreMismatch(cluster: SimulatedCluster): Promise<string | undefined> {
  const { keys, checker, servers } = cluster
  for (const output of product.outputs) {
    const documents = await servers.store.getCollection(product, output).readDocuments(keys)
    for (const key of keys) {
      const owed = documents.get(key)?.stamp.owed
      if (owed && isExpectedDeadLetter(cluster, key, owed)) continue
      if (owed) return `${output.name}/${key} is still owed, in state "${owed.state}"`
      const [staleField] = checker.findStaleFields(checker.currentIndex, output.name, key, documents.get(key))
      if (staleField) return staleField.message
    }
  }
  return undefined
}

/** True if the price cannot be computed, or if faults failed every read of the key while the probe succeeded. */
function isExpectedDeadLetter(cluster: SimulatedCluster, key: string, { state, failure }): boolean {
  const { live, price } = cluster.getExpectedState(key)
  return state === 'dead' && ((live && price === undefined) || failure.cause.startsWith('load:'))
}
