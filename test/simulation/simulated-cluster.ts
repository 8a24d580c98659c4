import { DEFAULT_OPTIONS, type Options } from '../../runtime/base/options.ts'
import type { Role } from '../../runtime/base/roles.ts'
import { Thor } from '../../runtime/process/thor.ts'
import { type Alarm, AlarmChecker } from './alarm-checker.ts'
import { computeExpectedState } from './expected-state.ts'
import { InvariantChecker, type Rule } from './invariant-checker.ts'
import { replaceMember } from './members.ts'
import type { MutantInjector } from './mutant-injector.ts'
import { Network } from './network.ts'
import { createPorts } from './ports.ts'
import type { Scheduler } from './scheduler.ts'
import type { SeededRandom } from './seeded-random.ts'
import { createServers, type Servers } from './servers.ts'
import { isRefusal, SimulatedProcess } from './simulated-process.ts'
import { product } from './view.ts'

/** A server expires the sessions of a process that is unresponsive for this long. */
const SESSION_TIMEOUT_MS = 150
const CLIENT_TIMEOUT_MS = 1000
const POLL_INTERVAL_MS = 20
/** Far longer than any recovery, and too short for any periodic task to repair a lost update. */
const CONVERGENCE_TIMEOUT_MS = 30_000
/** Allows for the lease of an audit cycle whose worker has crashed. */
const AUDIT_TIMEOUT_MS = 100_000

/** Each topology lists the roles of each process. */
const TOPOLOGIES: Role[][][] = [
  [['router', 'host', 'worker', 'api']],
  [
    ['router', 'host'],
    ['worker', 'api'],
  ],
  [
    ['router', 'host', 'api'],
    ['host', 'worker'],
  ],
  [
    ['router', 'host', 'worker'],
    ['router', 'host', 'worker', 'api'],
  ],
  [['router', 'api'], ['host'], ['host'], ['worker']],
]

export interface Violation {
  readonly rule: Rule
  readonly message: string
}

/** The processes, servers and network of one run. */
export class SimulatedCluster {
  readonly scheduler: Scheduler
  readonly random: SeededRandom
  readonly network: Network
  readonly servers: Servers
  readonly checker: InvariantChecker
  readonly alarms = new AlarmChecker()
  readonly keys: string[]
  /** False in most runs, because the audit's repairs would hide the symptoms of a lost update. */
  readonly hasBackgroundAudit: boolean
  /** How long changes and faults continue. In a few runs this exceeds the longest of Thor's own timeouts. */
  readonly faultPhaseMs: number
  /** One for each entry of the topology. A restart replaces the element. */
  readonly processes: SimulatedProcess[] = []
  readonly eventCounts: Record<string, number> = {}
  /** The display API would have refused these reads, so their cached results prove nothing about it. */
  readonly keysReadWhileLoading = new Set<string>()
  /** Increases whenever a fault changes or removes stored documents. */
  storeFaultCount = 0
  /** The first violation of the run. */
  violation: Violation | undefined
  readonly #topology: Role[][]
  readonly #options: Partial<Options>
  readonly #injector: MutantInjector | undefined

  constructor(scheduler: Scheduler, injector?: MutantInjector) {
    const { random } = scheduler
    this.scheduler = scheduler
    this.random = random
    this.network = new Network(scheduler)
    this.servers = createServers(scheduler)
    this.keys = Array.from({ length: random.nextInteger(1, 5) }, (_, index) => String(index + 1))
    this.faultPhaseMs = random.nextBoolean(0.05) ? 5000 : random.pick([150, 400])
    this.hasBackgroundAudit = random.nextBoolean(0.12)
    this.checker = new InvariantChecker(
      this.keys,
      (key) => this.getExpectedState(key),
      (rule, message) => this.failRun(rule, message),
    )
    this.#topology = random.pick(TOPOLOGIES)
    this.#options = {
      partitions: random.nextInteger(1, 3),
      maxActors: random.pick([1, 2, 1000, 1000]),
      maxRetries: random.nextInteger(1, 3),
      retryDelayMs: 50,
      sweepRate: random.pick([8, 10_000]),
      auditRate: this.hasBackgroundAudit ? DEFAULT_OPTIONS.auditRate : 0,
    }
    this.#injector = injector
    injector?.mutant.mutateServers?.(injector, this.servers)
    this.checker.interceptWrites(this.servers.store, product)
    for (const source of this.sources) source.onStateChange = () => this.checker.recordExpectedStates()
  }

  get sources() {
    return [this.servers.catalog, this.servers.community]
  }

  getExpectedState(key: string) {
    const { catalog, community } = this.servers
    return computeExpectedState(catalog.visibleTables, community.visibleTables, Number(key), catalog.now())
  }

  /** Bypasses the network and the caches. */
  async readStoredDocument(output, key: string) {
    return (await this.servers.store.getCollection(product, output).readDocuments([key])).get(key)
  }

  start(): void {
    this.scheduler.trace?.('cluster', 'starts', this.#topology, this.#options)
    for (const index of this.#topology.keys()) this.#startProcess(index)
  }

  /** Calls `send` on a random API process. Returns undefined if none is serving, or on an error or timeout. */
  sendRequest<T>(send: (thor: Thor) => Promise<T>): Promise<T | undefined> {
    const candidates = this.processes.filter(
      ({ isServing, thor }) => isServing && thor.services.roles.includes('api'),
    )
    const process = this.random.pick(candidates)
    return new Promise((resolve) => {
      if (!process) return resolve(undefined)
      // A TypeError is a bug in the caller, such as a renamed method, and not an injected fault.
      send(process.thor).then(resolve, (error) =>
        error instanceof TypeError ? this.failRun('exception', error.stack) : resolve(undefined),
      )
      this.scheduler.runAfter(CLIENT_TIMEOUT_MS, resolve)
    })
  }

  killProcess(process: SimulatedProcess, restartDelayMs: number): void {
    if (process.state === 'dead') return
    process.state = 'dead'
    this.scheduler.trace?.(process.name, 'exits')
    this.scheduler.runAfter(this.random.pick([1, SESSION_TIMEOUT_MS]), () => this.#expireSessions(process))
    this.scheduler.runAfter(restartDelayMs, () => this.#startProcess(this.processes.indexOf(process)))
  }

  pauseProcess(process: SimulatedProcess, durationMs: number): void {
    if (process.state !== 'running') return
    process.state = 'paused'
    if (durationMs > SESSION_TIMEOUT_MS)
      this.scheduler.runAfter(SESSION_TIMEOUT_MS, () => this.#expireSessions(process))
    this.scheduler.runAfter(durationMs, () => process.resume())
  }

  recordEvent(event: string, ...details: unknown[]): void {
    this.eventCounts[event] = (this.eventCounts[event] ?? 0) + 1
    this.scheduler.trace?.('cluster', event, ...details)
  }

  failRun(rule: Rule, message: string): void {
    this.violation ??= { rule, message }
    this.scheduler.trace?.('cluster', `fails: ${rule}: ${message}`)
    this.scheduler.stop()
  }

  /** Polls `findViolation` in virtual time. Fails the run if it still returns one after the timeout. */
  async waitUntilNoViolation(findViolation: () => Promise<Violation | undefined>): Promise<void> {
    const startMs = this.scheduler.elapsedMs
    for (let violation = await findViolation(); violation; violation = await findViolation()) {
      const waitedMs = this.scheduler.elapsedMs - startMs
      const timeoutMs = this.alarms.driftedKeys.size > 0 ? AUDIT_TIMEOUT_MS : CONVERGENCE_TIMEOUT_MS
      if (waitedMs > timeoutMs) this.failRun(violation.rule, violation.message)
      await this.scheduler.sleep(POLL_INTERVAL_MS + waitedMs / 10)
    }
  }

  #checkAlarm(alarm: Alarm, message: string): void {
    this.recordEvent(`alarm: ${alarm.alarm}`)
    if (!this.alarms.hasCause(alarm))
      this.failRun('false-alarm', `Alarm ${JSON.stringify(alarm)} has no cause: ${message}`)
  }

  #expireSessions(process: SimulatedProcess): void {
    this.network.expireSessions((session) => session.process === process)
  }

  #startProcess(index: number): void {
    const process = new SimulatedProcess(this.scheduler, `thor-${index}`)
    const ports = createPorts(this, process)
    replaceMember(process.env.log, 'error', (logError) => (fields, message) => {
      logError(fields, message)
      if (fields.alarm) this.#checkAlarm(fields, message)
    })
    this.#injector?.mutant.mutatePorts?.(this.#injector, ports)
    this.processes[index] = process
    process.thor = new Thor(ports, [product], { ...this.#options, roles: this.#topology[index] })
    process.thor.start(process.name).catch((error) => {
      if (isRefusal(error)) this.failRun('false-alarm', `${process.name} was refused: ${error.message}`)
      this.killProcess(process, SESSION_TIMEOUT_MS)
    })
  }
}
