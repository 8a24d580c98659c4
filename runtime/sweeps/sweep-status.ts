import { isRequiredSweep, type Sweep } from '../state/sweep.ts'
import { toKeySelectorRecord } from '../state/sweep-codec.ts'

export type SweepStatus = ReturnType<typeof toSweepStatus>

/** A sweep as the REST API and the command line show it. */
export function toSweepStatus(sweep: Sweep) {
  const { id, view, cause, selector, sections, rate, isPaused, pass, result } = sweep
  const state = sweep.state === 'running' && isPaused ? ('paused' as const) : sweep.state
  const done = (pass ?? result)?.processedCount ?? 0
  const estimatedTotal = pass?.estimatedTotal ?? null
  const startedAtMs = (pass ?? result)?.startedAtMs
  return {
    id,
    view,
    cause,
    state,
    keys: toKeySelectorRecord(selector),
    sections,
    rate,
    cron: sweep.cron ?? null,
    cancellable: !isRequiredSweep(sweep),
    done,
    /** An estimate until the sweep is done. */
    total: state === 'done' ? done : estimatedTotal && Math.max(estimatedTotal, done),
    askedAt: new Date(sweep.requestedAtMs).toISOString(),
    startedAt: startedAtMs === undefined ? null : new Date(startedAtMs).toISOString(),
    endedAt: result ? new Date(result.endedAtMs).toISOString() : null,
  }
}
