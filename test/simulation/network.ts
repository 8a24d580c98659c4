import { getMember } from './members.ts'
import { requirePortMethod } from './port-methods.ts'
import type { Scheduler } from './scheduler.ts'
import { Session } from './session.ts'
import type { SimulatedProcess } from './simulated-process.ts'

/** Port methods that synchronously return a nested port, with no network call. */
const ACCESSOR_METHODS = new Set([
  requirePortMethod('store', 'getCollection'),
  requirePortMethod('jobs', 'getQueue'),
])

/** The fault that affects one call. */
export interface NetworkFault {
  readonly requestDelayMs?: number
  readonly replyDelayMs?: number
  /** The caller gets an error after this delay, whether or not the server executes the request. */
  readonly timeoutMs?: number
  /** The server executes the request a second time after this delay. */
  readonly duplicateAfterMs?: number
}

type FaultSelector = (caller: SimulatedProcess, server: string, method: string) => NetworkFault | undefined

/** Carries every call between a process and a server. Requests and replies are delayed independently. */
export class Network {
  selectFault: FaultSelector = () => undefined
  readonly #scheduler: Scheduler
  readonly #sessions = new Set<Session>()
  /** By server: the number of overlapping outages. */
  readonly #outageCounts = new Map<string, number>()
  /** Outages, plus delayed messages that are still in flight. */
  #activeFaultCount = 0

  constructor(scheduler: Scheduler) {
    this.#scheduler = scheduler
  }

  get hasActiveFaults(): boolean {
    return this.#activeFaultCount > 0
  }

  /** Returns a function that ends the outage. */
  startOutage(server: string): () => void {
    const adjustCounts = (delta: number) => {
      this.#outageCounts.set(server, (this.#outageCounts.get(server) ?? 0) + delta)
      this.#activeFaultCount += delta
    }
    this.#scheduler.trace?.(server, 'goes down')
    adjustCounts(1)
    this.expireSessions((session) => session.server === server)
    return () => adjustCounts(-1)
  }

  /**
   * Returns a proxy of the port whose methods are network calls from `caller`, except for the members of
   * `overrides`. Throws if the port lacks one of those.
   */
  createClient<T extends object>(
    caller: SimulatedProcess,
    server: string,
    getPort: () => T,
    overrides: Partial<T> = {},
  ): T {
    for (const name in overrides) getMember(getPort(), name)
    const invoke = (method: string, args) => {
      const port = getPort()
      return getMember(port, method).apply(port, args)
    }
    const createStub = (method: string) =>
      ACCESSOR_METHODS.has(method)
        ? (...args) => this.createClient(caller, server, () => invoke(method, args))
        : (...args) => this.#call(caller, server, method, () => invoke(method, args), args)
    return new Proxy(overrides as T, {
      // An optional member that the server lacks is absent from its client too.
      get: (members, name: string) => (members[name] ??= name in getPort() ? createStub(name) : undefined),
      has: (_members, name) => name in getPort(),
    })
  }

  /** Runs a long-lived call in which the server calls back. Rejects if the server expires the session. */
  async runSession(
    caller: SimulatedProcess,
    server: string,
    signal: AbortSignal,
    serve: (session: Session) => Promise<void>,
  ) {
    await this.#call(caller, server, 'connect', async () => {})
    const session = new Session(this.#scheduler, caller, server, () => this.pickLatencyMs())
    const close = () => session.close()
    if (signal.aborted) return
    if (this.#outageCounts.get(server)) throw createOutageError(server)
    signal.addEventListener('abort', close)
    this.#sessions.add(session)
    try {
      await serve(session)
    } finally {
      this.#sessions.delete(session)
      await session.runInProcess(async () => signal.removeEventListener('abort', close))
    }
    if (session.isExpired) throw new Error(`Server "${server}" expired the session of ${caller.name}.`)
  }

  expireSessions(shouldExpire: (session: Session) => boolean): void {
    for (const session of [...this.#sessions]) if (shouldExpire(session)) session.expire()
  }

  pickLatencyMs(): number {
    return 0.2 + 5 * this.#scheduler.random.nextFloat() ** 3
  }

  #call<T>(caller: SimulatedProcess, server: string, method: string, execute: () => Promise<T>, args = []) {
    const scheduler = this.#scheduler
    const fault = this.selectFault(caller, server, method)
    const handleRequest = () => {
      const result = this.#outageCounts.get(server) ? Promise.reject(createOutageError(server)) : execute()
      const { trace } = scheduler
      const traceOutcome =
        trace && ((outcome) => trace(caller.name, `${server}.${method}`, args, '->', outcome))
      if (traceOutcome) result.then(traceOutcome, traceOutcome)
      return result
    }

    return new Promise<T>((resolve, reject) => {
      const replyWith = (settle) => (outcome) => {
        const deliver = () => caller.dispatch(() => settle(outcome))
        if (fault?.replyDelayMs) this.#delayMessage(fault.replyDelayMs, deliver)
        else deliver()
      }
      const deliverRequest = () => void handleRequest().then(replyWith(resolve), replyWith(reject))
      if (!fault) return scheduler.runAfter(this.pickLatencyMs(), deliverRequest)

      const { requestDelayMs = 0, timeoutMs, duplicateAfterMs } = fault
      scheduler.trace?.(caller.name, `${server}.${method} has fault`, fault)
      this.#delayMessage(this.pickLatencyMs() + requestDelayMs, deliverRequest)
      if (duplicateAfterMs) this.#delayMessage(duplicateAfterMs, () => void handleRequest().catch(() => {}))
      const timeOut = () => reject(new Error(`Call to ${server}.${method} timed out after ${timeoutMs} ms.`))
      if (timeoutMs) scheduler.runAfter(timeoutMs, () => caller.dispatch(timeOut))
    })
  }

  /** An infinite `delayMs` drops the message. */
  #delayMessage(delayMs: number, deliver: () => void): void {
    if (delayMs === Infinity) return
    this.#activeFaultCount++
    this.#scheduler.runAfter(delayMs, () => {
      this.#activeFaultCount--
      deliver()
    })
  }
}

const createOutageError = (server: string) => new Error(`Server "${server}" is down.`)
