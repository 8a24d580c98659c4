import { isFinished } from '../../runtime/ports/jobs.ts'
import { startBackfill } from '../../runtime/sweeps/backfill.ts'
import type { ChangeGenerator } from './change-generator.ts'
import { requirePortMethod } from './port-methods.ts'
import type { SimulatedCluster } from './simulated-cluster.ts'
import { product } from './view.ts'

const READ_SECTIONS = requirePortMethod('source', 'readSections')

/** Repeats the request only until it is accepted. From then on it must finish, even if the queue is lost. */
async function waitForHighwayOutcome(cluster: SimulatedCluster, key: string) {
  const waitMs = cluster.random.pick([0, 0, 20, 300])
  const enqueue = async ({ services: { highway } }) =>
    waitMs
      ? highway.enqueueAndWait(product, [key], {}, waitMs)
      : { id: await highway.enqueue(product, [key]) }
  let job
  await cluster.waitUntilNoViolation(async () => {
    job ??= await cluster.sendRequest(enqueue)
    if (job && !isFinished(job)) Object.assign(job, await readJobStatus(cluster, job.id))
    if (job?.state === 'failed') cluster.failRun('exception', `Highway job ${job.id} failed: ${job.error}`)
    return job?.result
      ? undefined
      : { rule: 'stuck', message: `The Highway request for key ${key} has no result` }
  })
  return job.result[0]
}

/** Prefers the queue itself, because the latency of a request would give a stale document time to catch up. */
async function readJobStatus(cluster: SimulatedCluster, id: string) {
  const status = await cluster.servers.jobs.getQueue('highway').getStatus(id)
  if (status) return status
  cluster.recordEvent('lost Highway job', id)
  return cluster.sendRequest(
    async ({ services }) =>
      (await services.highway.getStatus(id)) ??
      cluster.failRun('stuck', `Highway job ${id} was accepted, but its status is "not found"`),
  )
}

/** Resolves once the Highway job has a result. After "rebuilt", no value may be older than the request. */
export async function requestHighwayRebuild(cluster: SimulatedCluster, key: string): Promise<void> {
  const { checker, storeFaultCount } = cluster
  const requestIndex = checker.currentIndex
  const outcome = await waitForHighwayOutcome(cluster, key)
  cluster.recordEvent('Highway result', outcome)
  if (outcome.status !== 'rebuilt' || cluster.storeFaultCount !== storeFaultCount) return
  for (const output of product.outputs) {
    const document = await cluster.readStoredDocument(output, key)
    // A later rebuild may make the product live while a source is down; that source's field is then unset.
    const mayHaveUnsetFields = document?.stamp.owed && (!outcome.live || document.stamp.cause !== 'highway')
    const staleField = checker
      .findStaleFields(requestIndex, output.name, key, document)
      .find(({ value }) => !(mayHaveUnsetFields && value === undefined))
    if (staleField)
      cluster.failRun('stale-highway', `After the Highway result "rebuilt", ${staleField.message}`)
  }
}

/** One product keeps changing, and a server may stay down, until the Highway job ends. Waiting cannot help. */
export async function requestHighwayRebuildOfHotKey(cluster: SimulatedCluster, changes: ChangeGenerator) {
  const { scheduler, network, random, keys } = cluster
  const key = random.pick(keys)
  const isOwner = ({ thor }) => {
    const { membership } = thor.services
    return membership.getOwner(membership.getPartition(key))?.id === membership.self.id
  }
  // A worker that cannot reach its peers competes with the owner. This delay makes it lose every race.
  network.selectFault = (caller, _server, method) =>
    method === READ_SECTIONS && !isOwner(caller) ? { replyDelayMs: 40 } : undefined
  const unavailableServer = random.pick(['peer', 'peer', 'broker', undefined])
  const endOutage = unavailableServer && network.startOutage(unavailableServer)
  let isHot = true
  const changeRepeatedly = () => {
    changes.changePrice(key)
    scheduler.runAfter(random.nextFloat(1, 8), () => isHot && changeRepeatedly())
  }
  cluster.recordEvent('hot key', key)
  changeRepeatedly()
  await scheduler.sleep(20)
  await requestHighwayRebuild(cluster, key)
  isHot = false
  network.selectFault = () => undefined
  endOutage?.()
}

export function requestPin(cluster: SimulatedCluster, key: string) {
  cluster.recordEvent('pin', key)
  return cluster.sendRequest((thor) => thor.services.pins.pin(product, key, null))
}

export function requestBackfill(cluster: SimulatedCluster) {
  const { random } = cluster
  const sections = random.pick([undefined, [random.pick(product.sections).name]])
  cluster.recordEvent('backfill', sections)
  return cluster.sendRequest((thor) => startBackfill(thor.services, product, { sections }))
}
