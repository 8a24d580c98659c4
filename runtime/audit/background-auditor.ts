import { getErrorMessage, ThorError } from '../../actors/core/error.ts'
import type { Key } from '../../actors/core/key.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { BackgroundAuditRecord } from '../ports/records.ts'
import type { DocumentStore } from '../ports/store.ts'
import { isRequiredSweep, type KeyCursor } from '../state/sweep.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'
import type { FullLoadReconciler } from '../sweeps/full-load-reconciler.ts'
import { INITIAL_CURSOR, type KeyScanner } from '../sweeps/key-scanner.ts'
import { EMPTY_REPORT } from './audit-report.ts'
import type { Auditor } from './auditor.ts'
import { type BackgroundAuditRepository, getCatchUpTimeoutMs } from './background-audit-repository.ts'
import type { DriftRepairer } from './drift-repairer.ts'

const CYCLE_INTERVAL_MS = 4000
/** Random keys per scanned key. They reveal widespread drift long before the scan would reach it. */
const RANDOM_KEY_RATIO = 0.25

interface Dependencies {
  readonly env: Environment
  readonly supervisor: TaskSupervisor
  readonly store: DocumentStore
  readonly backgroundAudits: BackgroundAuditRepository
  readonly fullLoads: FullLoadReconciler
  readonly sweeps: SweepRepository
  readonly keyScanner: KeyScanner
  readonly auditor: Auditor
  readonly driftRepairer: DriftRepairer
  readonly views: readonly View[]
  /** Scanned keys per second and view, across the cluster. */
  readonly auditRate: number
}

/** The safety net for unknown causes of drift: audits each view continuously, one small page per cycle. */
export class BackgroundAuditor {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async run(signal: AbortSignal): Promise<void> {
    const { supervisor, views, auditRate } = this.#dependencies
    if (auditRate === 0) return
    await Promise.all(
      views.map((view) =>
        supervisor.runPeriodically(`audit of ${view.name}`, 0, signal, () => this.#runCycle(view, signal)),
      ),
    )
  }

  async #runCycle(view: View, signal: AbortSignal): Promise<void> {
    const { env, backgroundAudits } = this.#dependencies
    const nextCycleAtMs = env.now() + CYCLE_INTERVAL_MS
    const state = await backgroundAudits.leaseCycle(view)
    if (state) {
      try {
        await this.#assertNoLoad(view)
        const changes = await this.#auditNextPage(view, state, signal)
        await backgroundAudits.endCycle(state, { ...changes, postponedReason: null, nextCycleAtMs })
      } catch (error) {
        // A load, a backlog or an outage of a secondary source is no failure of the audit.
        const isFailure = !(error instanceof ThorError && error.code === 'unavailable')
        const postponedReason = getErrorMessage(error)
        await backgroundAudits.endCycle(state, {
          postponedReason,
          nextCycleAtMs: isFailure ? 0 : nextCycleAtMs,
        })
        if (isFailure) throw error
      }
    }
    await env.sleep(Math.max(0, nextCycleAtMs - env.now()), signal)
  }

  /** Documents are expected to differ until a load or a repairing audit has reached them. */
  async #assertNoLoad(view: View): Promise<void> {
    const { fullLoads, sweeps } = this.#dependencies
    if (!(await fullLoads.hasStartedLoad(view)))
      throw new ThorError('unavailable', `The load of this definition of "${view.name}" has not started.`)
    const running = await sweeps.find({ view: view.name, lane: 'backfill', state: 'running' })
    const load = running.find((sweep) => isRequiredSweep(sweep) || (sweep.audit?.repair && !sweep.isPaused))
    if (load) throw new ThorError('unavailable', `Sweep "${load.id}" is unfinished.`)
  }

  async #auditNextPage(
    view: View,
    state: BackgroundAuditRecord,
    signal: AbortSignal,
  ): Promise<Partial<BackgroundAuditRecord>> {
    const { env, auditor, driftRepairer, auditRate } = this.#dependencies
    const pageSize = (auditRate * state.sampleFactor * CYCLE_INTERVAL_MS) / 1000
    // The cursor of another definition may be a key of another type.
    const pass = state.pass?.definition === view.definitionId ? state.pass : await this.#startPass(view)
    const { scannedKeys, cursor } = await this.#scanKeys(view, pass.cursor, pageSize)
    const keys = new Set([...scannedKeys, ...(await this.#sampleKeys(view, pageSize * RANDOM_KEY_RATIO))])
    const result = await auditor.auditPage(view, [...keys], EMPTY_REPORT, signal, getCatchUpTimeoutMs(view))
    const repair = await driftRepairer.repair(view, state, result, signal)

    const done = pass.done + scannedKeys.length
    if (cursor) return { ...repair, pass: { ...pass, cursor, done } }
    return { ...repair, pass: null, lastPass: { done, startedAtMs: pass.startedAtMs, endedAtMs: env.now() } }
  }

  async #startPass(view: View): Promise<NonNullable<BackgroundAuditRecord['pass']>> {
    const { auditor, keyScanner } = this.#dependencies
    // No scan lists these. One that Thor did not write is not served, and may be another application's data.
    await auditor.deleteInvalidIds(view, 'stamped')
    const { estimatedTotal, startedAtMs } = await keyScanner.startScan(view, { kind: 'all' })
    return {
      definition: view.definitionId,
      cursor: INITIAL_CURSOR,
      done: 0,
      total: estimatedTotal ?? 0,
      startedAtMs,
    }
  }

  /** Continues past the end of a segment, so that a view with many outputs does not spend a cycle on each. */
  async #scanKeys(view: View, start: KeyCursor, pageSize: number) {
    const scannedKeys: Key[] = []
    let cursor: KeyCursor | null = start
    do {
      const limit = pageSize - scannedKeys.length
      const page = await this.#dependencies.keyScanner.readPage(view, { kind: 'all' }, cursor, limit)
      scannedKeys.push(...page.keys)
      cursor = page.nextCursor
    } while (cursor?.after === null && scannedKeys.length < pageSize)
    return { scannedKeys, cursor }
  }

  /** A live key has a document in every output, so one output is enough. */
  async #sampleKeys(view: View, count: number): Promise<Key[]> {
    const [output] = view.outputs
    return output ? this.#dependencies.store.getCollection(view, output).sampleLiveKeys(count) : []
  }
}
