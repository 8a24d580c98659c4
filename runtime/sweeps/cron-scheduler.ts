import { parseCron } from '../../actors/view/cron.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { SweepRequest } from '../state/sweep.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'

export interface SweepSchedule {
  /** Names the origin of `request.cron` in an error. */
  readonly label: string
  readonly request: SweepRequest & { readonly cron: string }
}

/** A schedule for each section that has a `refresh` option. */
export function getRefreshSchedules(view: View, rate: number): SweepSchedule[] {
  return view.sections.flatMap(({ name, refresh: cron }): SweepSchedule[] => {
    if (cron === undefined) return []
    const id = `refresh/${view.name}/${name}`
    return [
      {
        label: `The refresh of the section "${name}"`,
        request: {
          id,
          view: view.name,
          cause: 'refresh',
          selector: { kind: 'all' },
          sections: [name],
          lane: 'backfill',
          rate,
          cron,
        },
      },
    ]
  })
}

/** Starts sweeps on their cron schedules. Any number of workers may run one. */
export class CronScheduler {
  readonly #env: Environment
  readonly #sweeps: SweepRepository
  readonly #entries: { request: SweepRequest; getNextRunMs: (afterMs: number) => number; dueAtMs: number }[]

  /** Throws if a cron expression is invalid. */
  constructor(env: Environment, sweeps: SweepRepository, schedules: readonly SweepSchedule[]) {
    this.#env = env
    this.#sweeps = sweeps
    this.#entries = schedules.map(({ label, request }) => ({
      request,
      getNextRunMs: parseCron(label, request.cron),
      dueAtMs: 0,
    }))
  }

  /** A sweep is due at the first scheduled time after its last request, so any number of missed runs cost one. */
  async startDueSweeps(): Promise<void> {
    for (const entry of this.#entries) {
      if (this.#env.now() < entry.dueAtMs) continue
      const { requestedAtMs } = await this.#sweeps.getOrCreate(entry.request)
      entry.dueAtMs = entry.getNextRunMs(requestedAtMs)
      if (this.#env.now() >= entry.dueAtMs) await this.#sweeps.restart(entry.request, requestedAtMs)
    }
  }
}
