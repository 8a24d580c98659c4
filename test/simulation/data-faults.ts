import { getCollectionStreamId } from '../../runtime/state/stream-ids.ts'
import type { ChangeGenerator } from './change-generator.ts'
import { readLostDocument } from './display-requests.ts'
import { CORRUPTED_VALUE, FIELDS_BY_OUTPUT } from './expected-state.ts'
import type { SimulatedCluster } from './simulated-cluster.ts'
import { product } from './view.ts'

// Faults that make stored documents wrong, and emit no signal.

const NINE_HOURS_MS = 9 * 60 * 60 * 1000
/** From the loss of a collection until it is complete again, if there is no other fault. */
const RELOAD_DURATION_MS = 1500

/** Moves the catalog's clock ahead, or sometimes behind, and corrects it after `durationMs`. */
export async function jumpClock(cluster: SimulatedCluster, durationMs: number): Promise<void> {
  const { scheduler, random, servers, alarms } = cluster
  const offsetMs = random.pick([NINE_HOURS_MS, NINE_HOURS_MS, random.nextInteger(-400, 400)])
  alarms.hasClockJumped = true
  servers.catalog.adjustClock(offsetMs)
  await scheduler.sleep(durationMs)
  servers.catalog.adjustClock(-offsetMs)
}

/** Overwrites one field of a live document, and leaves its stamp as it is. */
export async function corruptDocument(cluster: SimulatedCluster): Promise<void> {
  const { random, keys, servers, alarms } = cluster
  const output = random.pick(product.outputs)
  const key = random.pick(keys)
  const { stamp } = (await cluster.readStoredDocument(output, key)) ?? {}
  if (!stamp?.live) return
  const fields = { [random.pick(FIELDS_BY_OUTPUT[output.name])]: CORRUPTED_VALUE }
  cluster.scheduler.trace?.('cluster', 'corrupts', output, key, fields)
  alarms.driftedKeys.add(key)
  cluster.storeFaultCount++
  await servers.store.overwriteFields(product, output, key, stamp, fields)
}

/** Readers keep asking for the lost documents while they are reloaded. */
export async function dropCollection(cluster: SimulatedCluster): Promise<void> {
  const { scheduler, random, keys, servers } = cluster
  const output = random.pick(product.outputs)
  servers.store.dropCollection(output)
  recordCollectionLoss(cluster, output)
  const readLater = async (key: string) => {
    await scheduler.sleep(random.nextFloat(0, RELOAD_DURATION_MS))
    await readLostDocument(cluster, output, key)
  }
  await Promise.all([...keys, ...keys].map(readLater))
}

/** Restores a backup as soon as it is old enough to be detected, which takes one check of the collection. */
export async function restoreCollection(cluster: SimulatedCluster): Promise<void> {
  const { random, keys, servers, checker } = cluster
  const output = random.pick(product.outputs)
  const backup = await servers.store.backUpCollection(product, output, keys)
  // Until the restore is detected, a reader could not tell that such a backup lacks documents.
  if (!backup || keys.some((key) => checker.hasAlwaysBeenLive(key) && !backup.documents.has(key))) return
  await cluster.waitUntilNoViolation(async () => {
    const [checkpoint] = await servers.store.records.checkpoints.find({
      stream: getCollectionStreamId(output),
    })
    if (Number(checkpoint?.position) > backup.counter) return undefined
    return { rule: 'stuck', message: `The sentinel of "${output.name}" is not advancing` }
  })
  recordCollectionLoss(cluster, output)
  await backup.restore()
}

function recordCollectionLoss(cluster: SimulatedCluster, output): void {
  cluster.recordEvent('collection loses writes', output)
  cluster.alarms.interruptedStreams.add(getCollectionStreamId(output))
  cluster.checker.forgetWrites(output.name)
  cluster.storeFaultCount++
}

export function changeRowSilently(cluster: SimulatedCluster, changes: ChangeGenerator): void {
  const key = cluster.random.pick(cluster.keys)
  cluster.alarms.driftedKeys.add(key)
  changes.changeRatingSilently(key)
}
