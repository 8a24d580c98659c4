import type { Broker } from '../../runtime/ports/broker.ts'
import type { SourceVerifier } from '../../runtime/ports/identity.ts'
import type { JobQueue } from '../../runtime/ports/jobs.ts'
import { PEER_IDLE_TIMEOUT_MS } from '../../runtime/ports/peers.ts'
import type { Ports } from '../../runtime/process/ports.ts'
import type { ClusterInfrastructure } from './cluster-infrastructure.ts'
import { requirePortMethod } from './port-methods.ts'
import { SimulatedChangeSource } from './simulated-change-source.ts'
import type { SimulatedProcess } from './simulated-process.ts'

const RECONNECT_DELAY_MS = 100
const PEER_REBUILD_METHOD = requirePortMethod('peers', 'requestRebuild')

/** The network clients of one process. A port needs an override only where the server calls back. */
export function createPorts(cluster: ClusterInfrastructure, process: SimulatedProcess): Ports {
  const { network, servers } = cluster
  const createClient = (server: string, overrides = {}) =>
    network.createClient(process, server, () => servers[server], overrides)
  const databases = { catalog: createClient('catalog'), community: createClient('community') }
  const recordClients = Object.entries(servers.store.records).map(([name, collection]) => [
    name,
    network.createClient(process, 'store', () => collection),
  ])
  const peers = { [PEER_REBUILD_METHOD]: (...args) => requestPeerRebuild(cluster, ...args) }
  return {
    env: process.env,
    store: createClient('store', { records: Object.fromEntries(recordClients) }),
    broker: createClient('broker', { consume: createConsume(cluster, process) }),
    jobs: { getQueue: (name) => createQueueClient(cluster, process, name) },
    cache: createClient('cache', { subscribe: createSubscribe(cluster, process) }),
    peers: network.createClient(process, 'peer', () => peers),
    resources: createResources(cluster, process),
    getDatabase: ({ name }) => databases[name],
    getConnector: (source) => ({
      source,
      database: databases[source.name],
      verifier: createVerifier(source.name, servers[source.name].address, databases[source.name]),
      changeSource: new SimulatedChangeSource(cluster, process, source.name, databases[source.name]),
    }),
  }
}

function createResources(
  { network, servers }: ClusterInfrastructure,
  process: SimulatedProcess,
): Ports['resources'] {
  const [mainStore, ...others] = Object.entries(servers.claims).map(([server, storage]) => {
    const client = network.createClient(process, server, () => storage)
    return {
      variable: server,
      claimLocation: `the claim in ${server}`,
      read: client.read,
      write: client.write,
    }
  })
  return { storeAddress: servers.store.address, mainStore, others }
}

/** A process reaches the same server for its whole life, so no later connection needs to be verified. */
const createVerifier = (variable: string, address: string, client): SourceVerifier => ({
  variable,
  address,
  readServer: () => client.readServer(),
  requireIdentity() {},
  reconnect() {},
  parseCoverage: () => undefined,
})

/** A consumer whose session has expired keeps processing its partitions until it is notified. */
function createConsume(
  { network, servers }: ClusterInfrastructure,
  process: SimulatedProcess,
): Broker['consume'] {
  return (topic, group, open, signal) =>
    network.runSession(process, 'broker', signal, async (session) => {
      let released: Promise<void> | undefined
      const openInProcess = (assignment) => {
        const { partitions } = assignment
        const opened = session.runInProcess(async () =>
          open(network.createClient(process, 'broker', () => assignment, { partitions })),
        )
        const callHandler = (call) => opened.then((handler) => session.runInProcess(() => call(handler)))
        return {
          deliver: (partition, messages) =>
            session.raceExpiry(callHandler((handler) => handler.deliver(partition, messages))),
          release() {
            released = callHandler((handler) => handler.release())
            return session.raceExpiry(released)
          },
        }
      }
      await servers.broker.consume(topic, group, openInProcess, session.signal).finally(() => released)
    })
}

/** A stalled worker's job is requeued for another worker, while the first may still be running it. */
function createQueueClient(
  { network, servers }: ClusterInfrastructure,
  process: SimulatedProcess,
  name: string,
): JobQueue<unknown> {
  const getQueue = () => servers.jobs.getQueue(name)
  return network.createClient(process, 'jobs', getQueue, {
    onJobFinished: (listener) => getQueue().onJobFinished((id) => process.dispatch(() => listener(id))),
    async process(concurrency, handle, signal) {
      const serve = (session) => {
        const handleInProcess = (data) =>
          session.raceExpiry(
            session.runInProcess(() => handle(data)),
            { requeueAfterMs: 0 },
          )
        return getQueue().process(concurrency, handleInProcess, session.signal)
      }
      while (!signal.aborted) {
        await network
          .runSession(process, 'jobs', signal, serve)
          .catch(() => process.env.sleep(RECONNECT_DELAY_MS))
      }
    },
  })
}

/** Drops 10% of the invalidation messages. */
function createSubscribe(
  { scheduler, random, network, servers }: ClusterInfrastructure,
  process: SimulatedProcess,
) {
  return (onDelete, signal) =>
    servers.cache.subscribe((names) => {
      if (random.nextBoolean(0.9))
        scheduler.runAfter(network.pickLatencyMs(), () => process.dispatch(() => onDelete(names)))
    }, signal)
}

/** A request to an unresponsive peer times out, but the peer still executes it if it resumes. */
function requestPeerRebuild(
  { scheduler, processes }: ClusterInfrastructure,
  address: string,
  view: string,
  request,
) {
  const peer = processes.find(({ name, state }) => name === address && state !== 'dead')
  return new Promise((resolve, reject) => {
    if (!peer) return reject(new Error(`Connection to peer ${address} refused.`))
    let hasResponded = false
    const checkHeartbeat = () => {
      if (peer.state !== 'running') reject(new Error(`No heartbeat from peer ${address}.`))
      else if (!hasResponded) scheduler.runAfter(PEER_IDLE_TIMEOUT_MS, checkHeartbeat)
    }
    scheduler.runAfter(PEER_IDLE_TIMEOUT_MS, checkHeartbeat)
    peer.dispatch(async () => {
      resolve(await peer.thor.services.actorSystems.get(view).requestRebuild(request))
      hasResponded = true
    })
  })
}
