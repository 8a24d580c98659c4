import { MemoryJobQueues } from '../../runtime/adapters/memory/job-queues.ts'
import { getSourceStreamId } from '../../runtime/state/stream-ids.ts'
import type { ChangeGenerator } from './change-generator.ts'
import {
  changeRowSilently,
  corruptDocument,
  dropCollection,
  jumpClock,
  restoreCollection,
} from './data-faults.ts'
import { readRandomOutput } from './display-requests.ts'
import { startOnWrongSource, startSecondCluster, startWithTypo } from './misconfigured-processes.ts'
import type { NetworkFault } from './network.ts'
import { requirePortMethod } from './port-methods.ts'
import { renameEnumValue, republishTableDuringTransaction } from './schema-faults.ts'
import { SERVER_NAMES } from './servers.ts'
import type { SimulatedCluster } from './simulated-cluster.ts'
import type { SimulatedProcess } from './simulated-process.ts'

const WRITE_DOCUMENTS = requirePortMethod('documents', 'writeDocuments')
const DELETE_ENTRIES = requirePortMethod('cache', 'deleteEntries')
const FILL_ENTRIES = requirePortMethod('cache', 'fillEntries')
const PUBLISH = requirePortMethod('broker', 'publish')

/** An idle cluster calls these constantly, so they get a lower fault rate. */
const POLLING_METHODS = new Set([
  requirePortMethod('records', 'find'),
  requirePortMethod('records', 'upsert'),
  requirePortMethod('documents', 'scanKeys'),
  requirePortMethod('source', 'getCurrentTime'),
  requirePortMethod('broker', 'getOffsets'),
  requirePortMethod('queue', 'getStatus'),
  requirePortMethod('store', 'readSentinel'),
])
/** In each run, either WRITE_DOCUMENTS or one of these gets a much higher fault rate. */
const TARGET_METHODS = [
  requirePortMethod('source', 'readSections'),
  requirePortMethod('source', 'listKeys'),
  requirePortMethod('documents', 'readDocuments'),
  requirePortMethod('documents', 'readStamps'),
  requirePortMethod('assignment', 'commit'),
  requirePortMethod('records', 'upsert'),
  requirePortMethod('records', 'update'),
  requirePortMethod('records', 'remove'),
  DELETE_ENTRIES,
  PUBLISH,
]

const pickDurationMs = ({ random, faultPhaseMs }: SimulatedCluster) =>
  random.nextFloat(1, random.pick([30, 300, 2 * faultPhaseMs]))

type CallFault = (cluster: SimulatedCluster, caller: SimulatedProcess) => NetworkFault | undefined

/** Injected during a port call, and therefore at any await. */
const CALL_FAULTS: Record<string, CallFault> = {
  crash(cluster, caller) {
    cluster.killProcess(caller, pickDurationMs(cluster))
    // The request that it has just sent may arrive at any time, or never.
    return { requestDelayMs: cluster.random.pick([0, pickDurationMs(cluster), Infinity]) }
  },
  'crash after hanging'(cluster, caller) {
    // Long enough for a periodic offset commit to happen first.
    cluster.scheduler.runAfter(1050, () => cluster.killProcess(caller, 1))
    return { requestDelayMs: 1100, replyDelayMs: Infinity }
  },
  pause: (cluster, caller) => void cluster.pauseProcess(caller, pickDurationMs(cluster)),
  'slow request': (cluster) => ({ requestDelayMs: pickDurationMs(cluster) }),
  'slow reply': (cluster) => ({ replyDelayMs: pickDurationMs(cluster) }),
  'lost request': () => ({ timeoutMs: 10, requestDelayMs: Infinity }),
  'lost reply': () => ({ timeoutMs: 10, replyDelayMs: Infinity }),
  'request applied after its timeout': (cluster) => ({
    timeoutMs: 10,
    requestDelayMs: 10 + pickDurationMs(cluster),
  }),
}

const CACHE_EVICTION = 'cache eviction'

/** Injected at a random time. If it returns a promise, the fault lasts until that resolves. */
type TimedFault = (cluster: SimulatedCluster, changes: ChangeGenerator) => unknown

const TIMED_FAULTS: Record<string, TimedFault> = {
  outage(cluster) {
    const server = cluster.random.pick(SERVER_NAMES)
    const endOutage = cluster.network.startOutage(server)
    if (server === 'catalog' || server === 'community') cluster.servers[server].restartCount++
    cluster.scheduler.runAfter(pickDurationMs(cluster), endOutage)
  },
  restart(cluster) {
    const process = cluster.random.pick(cluster.processes)
    if (process.isServing)
      process.thor.stop().then(() => cluster.killProcess(process, pickDurationMs(cluster)))
  },
  'queue loss'({ servers, network }) {
    servers.jobs = new MemoryJobQueues(servers.env)
    servers.claims.jobs.claim = undefined
    network.expireSessions(({ server }) => server === 'jobs')
  },
  [CACHE_EVICTION]: ({ servers, random }) => servers.cache.evict(() => random.nextBoolean(0.7)),
  'dropped slot'({ servers, network, random, alarms }) {
    const sourceName = random.pick(['catalog', 'community'])
    network.expireSessions(({ server }) => server === sourceName)
    servers[sourceName].dropSlot()
    alarms.interruptedStreams.add(getSourceStreamId({ name: sourceName }))
  },
  'clock jump': (cluster) => jumpClock(cluster, pickDurationMs(cluster)),
  'start with a typo': startWithTypo,
  'start on the wrong source': startOnWrongSource,
  'start of a second cluster': startSecondCluster,
}

/** Each ends in a sweep of every key, so they are rarer. */
const RELOAD_FAULTS: Record<string, TimedFault> = {
  'dropped collection': dropCollection,
  'restored collection': restoreCollection,
  'renamed enum value': renameEnumValue,
  'table republished during a transaction': republishTableDuringTransaction,
}

/** Only the background audit can repair these. */
const DRIFT_FAULTS: Record<string, TimedFault> = {
  'corrupted document': corruptDocument,
  'row change with no signal': changeRowSilently,
}

const ALL_TIMED_FAULTS = { ...TIMED_FAULTS, ...RELOAD_FAULTS, ...DRIFT_FAULTS }
const LATE_CACHE_FILL = 'late cache fill'
const DUPLICATE_SIGNALS = 'duplicate signals out of order'
export const FAULT_NAMES = [
  ...Object.keys(CALL_FAULTS),
  ...Object.keys(ALL_TIMED_FAULTS),
  LATE_CACHE_FILL,
  DUPLICATE_SIGNALS,
]

/**
 * Enables a random subset of the fault types for `durationMs`. With all of them enabled, the full rebuilds
 * that one fault causes would mask an update that another has lost. Resolves once the timed faults have ended.
 */
export function injectFaults(
  cluster: SimulatedCluster,
  changes: ChangeGenerator,
  durationMs: number,
): Promise<unknown> {
  const { scheduler, network, random } = cluster
  const sampleNames = (faults: object, probability: number) =>
    Object.keys(faults).filter(() => random.nextBoolean(probability))
  const injectTimedFault = (name: string) => {
    cluster.recordEvent(name)
    return ALL_TIMED_FAULTS[name](cluster, changes)
  }
  const endMs = scheduler.elapsedMs + durationMs

  const callFaultNames = sampleNames(CALL_FAULTS, 0.35)
  const baseRate = random.pick([0.01, 0.04, 0.12])
  const targetMethod = random.nextBoolean(0.5) ? WRITE_DOCUMENTS : random.pick(TARGET_METHODS)
  const getFaultRate = (method: string) =>
    method === targetMethod ? 0.3 : POLLING_METHODS.has(method) ? baseRate / 8 : baseRate
  const changeRate = random.pick([0, 0.7])
  const readRate = random.pick([0, 0.8])
  const duplicateRate = random.pick([0, 0, 0.3])
  network.selectFault = (caller, server, method) => {
    if (scheduler.elapsedMs > endMs) return undefined
    // A cache miss just after one change races with the next change.
    if (method === DELETE_ENTRIES && random.nextBoolean(readRate))
      scheduler.runAfter(6, () => readRandomOutput(cluster, changes.lastKey))
    if (method === FILL_ENTRIES && random.nextBoolean(readRate / 2)) {
      cluster.recordEvent(LATE_CACHE_FILL)
      changes.repeatLastChange()
      const requestDelayMs = random.nextFloat(20, 80)
      if (random.nextBoolean(0.5)) scheduler.runAfter(requestDelayMs, () => injectTimedFault(CACHE_EVICTION))
      return { requestDelayMs }
    }
    if (method === PUBLISH && random.nextBoolean(duplicateRate)) {
      cluster.recordEvent(DUPLICATE_SIGNALS)
      return { duplicateAfterMs: pickDurationMs(cluster) }
    }
    if (callFaultNames.length === 0 || !random.nextBoolean(getFaultRate(method))) return undefined
    // A delayed call is harmful only if the source changes in the meantime.
    if (random.nextBoolean(changeRate)) changes.repeatLastChange()
    const name = random.pick(callFaultNames)
    cluster.recordEvent(name, caller.name, `${server}.${method}`)
    return CALL_FAULTS[name](cluster, caller)
  }

  const timedFaultNames = [
    ...sampleNames(TIMED_FAULTS, 0.15),
    ...sampleNames(RELOAD_FAULTS, 0.06),
    ...sampleNames(DRIFT_FAULTS, cluster.hasBackgroundAudit ? 0.3 : 0),
  ].flatMap((name) => Array(random.nextInteger(1, 2)).fill(name))
  return Promise.all(
    timedFaultNames.map((name) =>
      scheduler.sleep(random.nextFloat(0, durationMs)).then(() => injectTimedFault(name)),
    ),
  )
}
