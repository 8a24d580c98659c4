import { ThorError } from '../../actors/core/error.ts'
import type { Environment } from '../../runtime/base/environment.ts'
import type { Thor } from '../../runtime/process/thor.ts'
import type { Scheduler } from './scheduler.ts'

const MAX_CLOCK_SKEW_MS = 200

/** Whether `Thor.start` found a mistake in the configuration, as opposed to an outage. */
export const isRefusal = (error: unknown) =>
  error instanceof ThorError && ['bad-config', 'bad-setting', 'unsafe-source'].includes(error.code)

/** A process from start to exit. Its code resumes only through `dispatch`, so it can stop at any await. */
export class SimulatedProcess {
  readonly name: string
  readonly env: Environment
  thor: Thor | undefined
  state: 'running' | 'paused' | 'dead' = 'running'
  readonly #scheduler: Scheduler
  readonly #deferredCallbacks: (() => void)[] = []

  constructor(scheduler: Scheduler, name: string) {
    const skewMs = scheduler.random.nextInteger(-MAX_CLOCK_SKEW_MS, MAX_CLOCK_SKEW_MS)
    this.name = name
    this.env = scheduler.createEnvironment(name, skewMs, (callback) => this.dispatch(callback))
    this.#scheduler = scheduler
  }

  get isServing(): boolean {
    return this.state === 'running' && this.thor?.state === 'running'
  }

  /** Runs `callback` now, defers it while the process is paused, or drops it if the process is dead. */
  dispatch(callback: () => void): void {
    if (this.state === 'running') callback()
    else if (this.state === 'paused') this.#deferredCallbacks.push(callback)
  }

  /** Runs the deferred callbacks in random order. */
  resume(): void {
    const scheduler = this.#scheduler
    if (this.state !== 'paused') return
    this.state = 'running'
    scheduler.trace?.(this.name, 'resumes')
    for (const callback of this.#deferredCallbacks.splice(0))
      scheduler.runAfter(scheduler.random.nextFloat(), () => this.dispatch(callback))
  }
}
