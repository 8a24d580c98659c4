import type { Environment } from '../base/environment.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'
import { StallDetector } from '../observability/stall-detector.ts'
import type { JobOutcome, JobQueues } from '../ports/jobs.ts'

const CHECKS_PER_STALL_PERIOD = 4

interface Dependencies {
  readonly env: Environment
  readonly health: HealthRegistry
  readonly jobs: JobQueues
  readonly stallMs: number
}

/** Runs the jobs of a queue, and reports a stall if due jobs are left unprocessed. */
export class JobRunner {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Resolves after `signal` aborts and the running jobs have finished. */
  async run<Data, Result>(
    queueName: string,
    concurrency: number,
    handleJob: (data: Data) => Promise<JobOutcome<Data, Result>>,
    signal: AbortSignal,
  ): Promise<void> {
    const { env, health, jobs, stallMs } = this.#dependencies
    const queue = jobs.getQueue<Data, Result>(queueName)
    const stallDetector = new StallDetector(health, `${queueName} queue`)
    async function detectStalls() {
      for (;;) {
        await env.sleep(stallMs / CHECKS_PER_STALL_PERIOD, signal)
        if (signal.aborted) return stallDetector.reset()
        // An outage is not a stall. The producers of jobs report it.
        stallDetector.observe(await queue.hasDueJobs().catch(() => false))
      }
    }
    await Promise.all([
      queue.process(concurrency, (data) => stallDetector.trackTask(handleJob(data)), signal),
      detectStalls(),
    ])
  }
}
