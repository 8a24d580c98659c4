import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { Options } from '../base/options.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { AuditOptionsRecord, AuditRecord } from '../ports/records.ts'
import { isRequiredSweep, type SweepRequest } from '../state/sweep.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'
import type { SweepSchedule } from '../sweeps/cron-scheduler.ts'
import type { AuditHandler } from '../sweeps/sweep-runner.ts'
import { countDriftedDocuments } from './audit-report.ts'
import type { Auditor } from './auditor.ts'

interface Dependencies {
  readonly env: Environment
  readonly records: RecordCollection<AuditRecord>
  readonly sweeps: SweepRepository
  readonly auditor: Auditor
  readonly options: Pick<Options, 'sweepRate' | 'auditCron' | 'auditSample' | 'auditRepair'>
}

/** The audits that the workers run, as sweeps that compare their keys instead of rebuilding them. */
export class AuditSweeps implements AuditHandler {
  readonly #dependencies: Dependencies
  #isRunningPage = false

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Returns the id of the sweep. Rejects if an audit of `view` is already running. */
  async start(view: View, audit: AuditOptionsRecord): Promise<string> {
    const request = this.#createRequest(view, audit)
    await this.#dependencies.sweeps.startExclusive(request)
    return request.id
  }

  /** Starts a full audit with repair, independently of an operator's. */
  startAutomatic(view: View): Promise<void> {
    const request = this.#createRequest(view, { sample: 100, repair: true, automatic: true })
    return this.#dependencies.sweeps.start([{ ...request, id: `automatic-${request.id}` }])
  }

  getSchedules(view: View): SweepSchedule[] {
    const { auditCron: cron, auditSample: sample, auditRepair: repair } = this.#dependencies.options
    const request = this.#createRequest(view, { sample, repair })
    return cron
      ? [{ label: 'THOR_AUDIT_CRON', request: { ...request, id: `scheduled-${request.id}`, cron } }]
      : []
  }

  /** The last result of each view, or of `view` only. */
  listResults(view?: View): Promise<AuditRecord[]> {
    return this.#dependencies.records.find({ id: view?.name })
  }

  /**
   * A page may wait a minute for the cluster to catch up, while it occupies one of the worker's two `backfill`
   * job slots. So audits never take both, and take neither while the view has a load that they would wait for.
   */
  async runIfReady<T>(view: View, processPage: () => Promise<T>): Promise<T | undefined> {
    const running = await this.#dependencies.sweeps.find({
      view: view.name,
      lane: 'backfill',
      state: 'running',
      isPaused: false,
    })
    if (this.#isRunningPage || running.some(isRequiredSweep)) return undefined
    this.#isRunningPage = true
    try {
      return await processPage()
    } finally {
      this.#isRunningPage = false
    }
  }

  auditPage: AuditHandler['auditPage'] = (...parameters) =>
    this.#dependencies.auditor.auditPage(...parameters)

  async finishAudit(view: View, audit: Omit<AuditRecord, 'id'>): Promise<void> {
    const { env, records, auditor } = this.#dependencies
    await records.upsert([{ id: view.name, set: { automatic: false, ...audit } }])
    // After the report is stored, or a repeated page would not report the deleted documents.
    if (audit.repair && !audit.automatic) await auditor.deleteInvalidIds(view)
    const driftedCount = countDriftedDocuments(audit)
    if (driftedCount === 0) return
    const advice = audit.repair ? 'They were rebuilt.' : 'Run thor audit --repair.'
    env.log.error(
      { alarm: 'drift', view: view.name },
      `${driftedCount} documents differ from a fresh build. ${advice}`,
    )
  }

  #createRequest(view: View, audit: AuditOptionsRecord): SweepRequest {
    return {
      id: `audit/${view.name}`,
      view: view.name,
      cause: 'audit',
      selector: { kind: 'all', sampleRatio: audit.sample / 100 },
      sections: null,
      lane: 'backfill',
      rate: this.#dependencies.options.sweepRate,
      audit,
    }
  }
}
