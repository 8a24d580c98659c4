import type { HealthRegistry } from './health-registry.ts'

/** Detects a consumer that has stopped without an error: work is pending, and it is handling none. */
export class StallDetector {
  readonly #health: HealthRegistry
  readonly #part: string
  #activeTaskCount = 0
  #stopWatchdog: (() => void) | undefined

  constructor(health: HealthRegistry, part: string) {
    this.#health = health
    this.#part = part
  }

  /** Call it periodically. */
  observe(hasPendingWork: boolean): void {
    if (hasPendingWork && this.#activeTaskCount === 0)
      this.#stopWatchdog ??= this.#health.startWatchdog(this.#part)
    else this.reset()
  }

  /** The consumer is not stalled while `task` runs. */
  trackTask<T>(task: Promise<T>): Promise<T> {
    this.reset()
    this.#activeTaskCount++
    return task.finally(() => this.#activeTaskCount--)
  }

  reset(): void {
    this.#stopWatchdog?.()
    this.#stopWatchdog = undefined
  }
}
