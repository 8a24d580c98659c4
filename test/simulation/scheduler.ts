import type { Environment } from '../../runtime/base/environment.ts'
import { SeededRandom } from './seeded-random.ts'

const START_MS = Date.UTC(2030, 0, 1)

interface Timer {
  readonly dueMs: number
  readonly callback: () => void
}

/** Virtual time. Timers run one at a time, and the microtask queue is drained between two timers. */
export class Scheduler {
  readonly random: SeededRandom
  /** Fractional, so that two timers are almost never due at the same time. */
  elapsedMs = 0
  /** Defined only in a traced run. Call it as `trace?.(...)`, which otherwise evaluates no arguments. */
  readonly trace: ((component: string, event: string, ...values: unknown[]) => void) | undefined
  /** Sorted by descending `dueMs`. There are few timers, so insertion is as fast as a heap. */
  readonly #timers: Timer[] = []
  #lastId = 0
  #isStopped = false

  constructor(seed: number, writeLine?: (line: string) => void) {
    this.random = new SeededRandom(seed)
    this.trace =
      writeLine &&
      ((component, event, ...values) => {
        const time = this.elapsedMs.toFixed(3).padStart(10)
        writeLine([time, component.padEnd(9), event, ...values.map(formatValue)].join(' '))
      })
  }

  now(): number {
    return START_MS + Math.floor(this.elapsedMs)
  }

  runAfter(delayMs: number, callback: () => void): void {
    const timers = this.#timers
    const dueMs = this.elapsedMs + delayMs
    let index = timers.length
    for (; index > 0 && timers[index - 1].dueMs <= dueMs; index--) timers[index] = timers[index - 1]
    timers[index] = { dueMs, callback }
  }

  /** Runs `callback` at the instant when `now()` reaches `timestampMs`. */
  runAt(timestampMs: number, callback: () => void): void {
    this.runAfter(Math.max(0, timestampMs - START_MS - this.elapsedMs), callback)
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.runAfter(ms, resolve))
  }

  /** `dispatch` decides when, and whether, sleeping code resumes. */
  createEnvironment(
    component: string,
    skewMs = 0,
    dispatch = (callback: () => void) => callback(),
  ): Environment {
    const log = (fields: object, message: string) => this.trace?.(component, `logs "${message}"`, fields)
    return {
      log: { info: log, warn: log, error: log },
      now: () => this.now() + skewMs,
      random: () => this.random.nextFloat(),
      generateId: () => `t${++this.#lastId}`,
      sleep: (ms, signal) =>
        new Promise((resolve) => {
          const wake = () => {
            signal?.removeEventListener('abort', wake)
            resolve()
          }
          const shouldWait = ms > 0 && !signal?.aborted
          if (shouldWait) signal?.addEventListener('abort', wake)
          this.runAfter((shouldWait ? ms : 0) + this.random.nextFloat(0.01, 0.2), () => dispatch(wake))
        }),
    }
  }

  /** Resolves after `stop()`, or when no timer is left. Code that is still waiting then never resumes. */
  run(): Promise<void> {
    return new Promise((resolve) => {
      // A tick that is queued from a microtask runs only after the microtask queue is empty.
      const queueTick = () => process.nextTick(runNextTimer)
      const resolved = Promise.resolve()
      const runNextTimer = () => {
        const timer = this.#timers.pop()
        if (!timer || this.#isStopped) return resolve()
        this.elapsedMs = timer.dueMs
        timer.callback()
        void resolved.then(queueTick)
      }
      void resolved.then(queueTick)
    })
  }

  stop(): void {
    this.#isStopped = true
  }
}

const formatValue = (root: unknown) =>
  JSON.stringify(root, function (name, value) {
    if (Buffer.isBuffer(this[name])) return String(this[name])
    if (value instanceof Map || value instanceof Set) return [...value]
    if (value instanceof Error) return value.message
    // Views, outputs and sections are printed by name.
    if (value?.name && (value.sections || value.bit)) return value.name
    return typeof value === 'bigint' ? String(value) : value
  })
