import type { Environment } from '../base/environment.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'

/** Keeps tasks running through failures, and reports each failure and recovery under the task's `part`. */
export class TaskSupervisor {
  readonly #env: Environment
  readonly #health: HealthRegistry

  constructor(env: Environment, health: HealthRegistry) {
    this.#env = env
    this.#health = health
  }

  /** Retries `task` until it succeeds. Rejects only after `signal` has aborted. */
  async retryWithBackoff<T>(part: string, signal: AbortSignal, task: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        const result = await task()
        this.#health.reportRecovery(part)
        return result
      } catch (error) {
        signal.throwIfAborted()
        await this.#env.sleep(this.#health.reportFailure(part, error), signal)
        signal.throwIfAborted()
      }
    }
  }

  /** Repeats `task`, with `intervalMs` between runs, until `signal` aborts. Never rejects. */
  async runPeriodically(
    part: string,
    intervalMs: number,
    signal: AbortSignal,
    task: () => Promise<void>,
  ): Promise<void> {
    while (!signal.aborted) {
      await this.retryWithBackoff(part, signal, task).catch(() => {})
      await this.#env.sleep(intervalMs, signal)
    }
  }
}
