import { getErrorMessage } from '../../actors/core/error.ts'
import type { Environment } from '../base/environment.ts'
import { DEFAULT_OPTIONS } from '../base/options.ts'

const INITIAL_BACKOFF_MS = 50
const MAX_BACKOFF_MS = 2000
/** A job that has not failed in this process for this long is assumed to have moved to another. */
const JOB_FAILURE_TTL_MS = 60_000

export interface PartFailure {
  readonly part: string
  readonly message: string
  readonly sinceMs: number
}

export interface PartStall {
  readonly part: string
  readonly sinceMs: number
}

/** Tracks which parts of a process are failing or stalled. A part is a named long-running task. */
export class HealthRegistry {
  readonly #env: Environment
  readonly #stallMs: number
  readonly #failures = new Map<string, PartFailure & { count: number; expiresAtMs: number }>()
  readonly #watchdogs = new Set<PartStall & { isLogged?: true }>()

  constructor(env: Environment, stallMs = DEFAULT_OPTIONS.stallMs) {
    this.#env = env
    this.#stallMs = stallMs
  }

  /** The oldest failure of each part. */
  getFailures(): PartFailure[] {
    const failures = new Map<string, PartFailure>()
    for (const [id, { part, message, sinceMs, expiresAtMs }] of this.#failures) {
      if (expiresAtMs <= this.#env.now()) this.#failures.delete(id)
      else if (!failures.has(part)) failures.set(part, { part, message, sinceMs })
    }
    return [...failures.values()]
  }

  /** The parts that have reported neither progress nor an error for `stallMs`. Logs each stall once. */
  getStalls(): PartStall[] {
    const stalls = new Map<string, PartStall>()
    for (const watchdog of this.#watchdogs) {
      const { part, sinceMs, isLogged } = watchdog
      if (this.#env.now() - sinceMs < this.#stallMs || this.#failures.has(part) || stalls.has(part)) continue
      if (!isLogged) this.#env.log.error({ alarm: 'stall', part }, `No progress for ${this.#stallMs} ms.`)
      watchdog.isLogged = true
      stalls.set(part, { part, sinceMs })
    }
    return [...stalls.values()]
  }

  /** `part` counts as stalled unless the returned function is called within `stallMs`. No timer is set. */
  startWatchdog(part: string): () => void {
    const watchdog = { part, sinceMs: this.#env.now() }
    this.#watchdogs.add(watchdog)
    return () => void this.#watchdogs.delete(watchdog)
  }

  /**
   * Logs `error` unless it repeats the last one, and returns the backoff delay in milliseconds.
   * Part names are public, so anything that derives from data belongs in `jobId`.
   */
  reportFailure(part: string, error: unknown, jobId?: string): number {
    const id = getFailureId(part, jobId)
    const message = jobId === undefined ? getErrorMessage(error) : `${jobId}: ${getErrorMessage(error)}`
    const previous = this.#failures.get(id)
    if (previous?.message !== message) this.#env.log.error({ part }, message)
    const previousCount = previous?.count ?? 0
    this.#failures.set(id, {
      part,
      message,
      sinceMs: previous?.sinceMs ?? this.#env.now(),
      count: previousCount + 1,
      expiresAtMs: jobId === undefined ? Infinity : this.#env.now() + JOB_FAILURE_TTL_MS,
    })
    return Math.min(MAX_BACKOFF_MS, INITIAL_BACKOFF_MS * 2 ** previousCount) * (1 - this.#env.random() / 2)
  }

  reportRecovery(part: string, jobId?: string): void {
    if (this.#failures.delete(getFailureId(part, jobId))) this.#env.log.info({ part }, 'Recovered.')
  }
}

const getFailureId = (part: string, jobId: string | undefined) =>
  jobId === undefined ? part : `${part}/${jobId}`
