import type { Key } from '../../actors/core/key.ts'
import type { View } from '../../actors/view/view.ts'
import type { RebuildDispatcher } from '../actor-system/rebuild-dispatcher.ts'
import type { Environment } from '../base/environment.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'
import type { SweepJobRecord } from '../ports/job-records.ts'
import type { JobOutcome } from '../ports/jobs.ts'
import type { AuditRecord, AuditReportRecord } from '../ports/records.ts'
import type { ClusterMembership } from '../state/cluster-membership.ts'
import { isRequiredSweep, SWEEP_LANES, type Sweep, type SweepLane, type SweepPass } from '../state/sweep.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'
import type { JobRunner } from '../supervision/job-runner.ts'
import type { KeyScanner } from './key-scanner.ts'
import { rebuildKeys } from './rebuild-keys.ts'

const MAX_PAGE_SIZE = 2000
/** A rate-limited sweep reads this many pages per second, which keeps its load even. */
const PAGES_PER_SECOND = 4
const MAX_FAN_OUTS_PER_LOOKUP = 200
const POSTPONE_DELAY_MS = 200
const JOB_CONCURRENCY: Record<SweepLane, number> = { fanout: 8, backfill: 2 }

type SweepJobOutcome = JobOutcome<SweepJobRecord, null>
type FanOutSweep = Sweep & { readonly selector: { kind: 'fan-out' } }

const FINISHED: SweepJobOutcome = { result: null }
/** The job did nothing, so its last failure still stands. */
const POSTPONED: SweepJobOutcome = { requeueAfterMs: POSTPONE_DELAY_MS }

/** Handles the sweeps that have `audit` options. */
export interface AuditHandler {
  /** Runs `processPage` and returns its result, or returns undefined if the audit must be postponed. */
  runIfReady<T>(view: View, processPage: () => Promise<T>): Promise<T | undefined>
  /** `report` is undefined for the first page. */
  auditPage(
    view: View,
    keys: readonly Key[],
    report: AuditReportRecord | undefined,
    signal: AbortSignal,
  ): Promise<{ report: AuditReportRecord; driftedKeys: readonly Key[] }>
  finishAudit(view: View, result: Omit<AuditRecord, 'id'>): Promise<void>
}

interface Dependencies {
  readonly env: Environment
  readonly health: HealthRegistry
  readonly jobRunner: JobRunner
  readonly sweeps: SweepRepository
  readonly keyScanner: KeyScanner
  readonly dispatcher: RebuildDispatcher
  readonly membership: ClusterMembership
  readonly audits: AuditHandler
  readonly views: readonly View[]
}

/** Runs one page of a sweep per job, and then requeues the job, so that a large sweep starves no other. */
export class SweepRunner {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all(SWEEP_LANES.map((lane) => this.#runLane(lane, signal)))
  }

  #runLane(lane: SweepLane, signal: AbortSignal): Promise<void> {
    const { health, jobRunner } = this.#dependencies
    const part = `${lane} sweeps`
    const handleJob = async ({ job: jobId }: SweepJobRecord): Promise<SweepJobOutcome> => {
      try {
        const outcome = await this.#runJob(jobId, signal)
        if (outcome !== POSTPONED) health.reportRecovery(part, jobId)
        return outcome
      } catch (error) {
        return { requeueAfterMs: signal.aborted ? 0 : health.reportFailure(part, error, jobId) }
      }
    }
    return jobRunner.run(lane, JOB_CONCURRENCY[lane], handleJob, signal)
  }

  async #runJob(jobId: string, signal: AbortSignal): Promise<SweepJobOutcome> {
    const { sweeps, audits, views } = this.#dependencies
    const jobSweeps = await sweeps.find({ jobId, state: 'running', isPaused: false }, MAX_FAN_OUTS_PER_LOOKUP)
    const [sweep] = jobSweeps
    if (!sweep) return FINISHED
    const view = views.find(({ name }) => name === sweep.view)
    if (!view) return this.#handleUnknownView(sweep, jobSweeps)
    if (sweep.id !== jobId) return this.#processFanOuts(view, jobSweeps as FanOutSweep[], signal)
    const processPage = () => this.#processPage(view, sweep, signal)
    if (!sweep.audit) return processPage()
    return (await audits.runIfReady(view, processPage)) ?? POSTPONED
  }

  /**
   * A required sweep can be dropped, because the view gets a full load once all processes define it.
   * Any other is left to a worker that defines the view, as long as there may be one.
   */
  async #handleUnknownView(sweep: Sweep, jobSweeps: readonly Sweep[]): Promise<SweepJobOutcome> {
    const { sweeps, membership } = this.#dependencies
    if (!isRequiredSweep(sweep) && (await membership.listDeployedDefinitions(sweep.view)).size > 1)
      return POSTPONED
    await sweeps.remove(jobSweeps)
    return { requeueAfterMs: 0 }
  }

  /** Pages are idempotent: concurrent workers may repeat a page, but cannot skip one. */
  async #processPage(view: View, sweep: Sweep, signal: AbortSignal): Promise<SweepJobOutcome> {
    const { sweeps, keyScanner, audits } = this.#dependencies
    const { id, selector, rate, audit } = sweep
    const pass: SweepPass = sweep.pass ?? {
      ...(await keyScanner.startScan(view, selector)),
      requestId: sweep.requestId,
    }
    const pageSize = Math.min(MAX_PAGE_SIZE, Math.ceil((rate ?? Infinity) / PAGES_PER_SECOND))
    let { auditReport } = pass
    const { progress, isFinished, delayMs } = await keyScanner.processPage(
      view,
      { selector, rate, pageSize },
      pass,
      async (keys) => {
        if (!audit) return this.#rebuildKeys(view, sweep, keys, signal)
        const { report, driftedKeys } = await audits.auditPage(view, keys, auditReport, signal)
        if (audit.repair) await this.#rebuildKeys(view, sweep, driftedKeys, signal)
        auditReport = report
      },
    )

    const updatedPass = { ...progress, requestId: pass.requestId, auditReport }
    if (isFinished && (await this.#finishSweep(view, sweep, updatedPass))) return FINISHED
    await sweeps.savePass(id, isFinished ? null : updatedPass)
    return { requeueAfterMs: delayMs }
  }

  /** Returns false if the sweep was requested again during `pass`. Only the `backfill` lane keeps finished sweeps. */
  async #finishSweep(view: View, { id, lane, audit }: Sweep, pass: SweepPass): Promise<boolean> {
    const { env, sweeps, audits } = this.#dependencies
    const { requestId, startedAtMs, auditReport } = pass
    if (lane === 'fanout') return (await sweeps.remove([{ id, requestId }])) === 1
    if (audit && auditReport)
      await audits.finishAudit(view, { ...audit, ...auditReport, startedAtMs, endedAtMs: env.now() })
    return sweeps.markDone(id, pass)
  }

  /** Processes as many fan-outs of one route as fit in a page. One that alone exceeds a page gets its own job. */
  async #processFanOuts(
    view: View,
    fanOuts: readonly FanOutSweep[],
    signal: AbortSignal,
  ): Promise<SweepJobOutcome> {
    const { sweeps, keyScanner } = this.#dependencies
    const first = fanOuts[0] as FanOutSweep
    for (let count = fanOuts.length; count > 0; count >>= 1) {
      const batch = fanOuts.slice(0, count)
      const values = batch.map(({ selector }) => selector.value)
      const keys = await keyScanner.lookUpKeys(view, first.selector.routeId, values, { limit: MAX_PAGE_SIZE })
      if (keys.length === MAX_PAGE_SIZE) continue
      await this.#rebuildKeys(view, first, keys, signal)
      await sweeps.remove(batch)
      return count === fanOuts.length && count < MAX_FAN_OUTS_PER_LOOKUP ? FINISHED : { requeueAfterMs: 0 }
    }
    await sweeps.assignOwnJob(first)
    return { requeueAfterMs: 0 }
  }

  #rebuildKeys(view: View, sweep: Sweep, keys: readonly Key[], signal: AbortSignal): Promise<void> {
    const { sections, lane, cause, requestedAtMs: atMs } = sweep
    return rebuildKeys(this.#dependencies, view, { keys, sections, lane, cause, atMs }, signal)
  }
}
