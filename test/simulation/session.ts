import type { Scheduler } from './scheduler.ts'
import type { SimulatedProcess } from './simulated-process.ts'

/** The server's end of a long-lived connection to one process. */
export class Session {
  readonly process: SimulatedProcess
  readonly server: string
  isExpired = false
  readonly #scheduler: Scheduler
  readonly #pickLatencyMs: () => number
  readonly #abortController = new AbortController()
  readonly #expiryListeners = new Set<() => void>()

  constructor(scheduler: Scheduler, process: SimulatedProcess, server: string, pickLatencyMs: () => number) {
    this.process = process
    this.server = server
    this.#scheduler = scheduler
    this.#pickLatencyMs = pickLatencyMs
  }

  get signal(): AbortSignal {
    return this.#abortController.signal
  }

  /** Runs `callback` in the process, after network latency and once the process is not paused. */
  runInProcess<T>(callback: () => Promise<T>): Promise<T> {
    return new Promise((resolve) =>
      this.#scheduler.runAfter(this.#pickLatencyMs(), () => this.process.dispatch(() => resolve(callback()))),
    )
  }

  /** Resolves to `fallback` if the session expires first. The process continues with `work` regardless. */
  raceExpiry<T>(work: Promise<T>, fallback?: T): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const onExpiry = () => resolve(fallback)
      if (this.isExpired) onExpiry()
      this.#expiryListeners.add(onExpiry)
      void work.then(resolve, reject).then(() => this.#expiryListeners.delete(onExpiry))
    })
  }

  close(): void {
    this.#abortController.abort(null)
  }

  expire(): void {
    this.isExpired = true
    this.close()
    for (const onExpiry of this.#expiryListeners) onExpiry()
  }
}
