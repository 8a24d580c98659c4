import type { Key } from '../../actors/core/key.ts'
import type { View } from '../../actors/view/view.ts'
import type { RebuildDispatcher } from '../actor-system/rebuild-dispatcher.ts'
import type { Environment } from '../base/environment.ts'
import type { AuditReportRecord, BackgroundAuditRecord } from '../ports/records.ts'
import type { DocumentStore } from '../ports/store.ts'
import type { SourceReader } from '../sources/source-reader.ts'
import { rebuildKeys } from '../sweeps/rebuild-keys.ts'
import type { AuditSweeps } from './audit-sweeps.ts'
import { exceedsRemovalLimit, sampleRemovals } from './removal-sample.ts'

const MAX_LOGGED_KEYS = 10
const SAMPLE_GROWTH_FACTOR = 4
const MAX_SAMPLE_FACTOR = 16
/** Drift is widespread if it affects this share of the keys of a page of the maximum size. */
const WIDESPREAD_DRIFT_RATIO = 0.05
/** A view that is not deterministic always drifts, and would otherwise be audited in full without end. */
const FULL_AUDIT_INTERVAL_MS = 24 * 60 * 60 * 1000

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly sourceReader: SourceReader
  readonly dispatcher: RebuildDispatcher
  readonly audits: AuditSweeps
}

/** Acts on one page of the background audit: raises the alarm, rebuilds the keys, and widens the search. */
export class DriftRepairer {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Returns the changes to `state`. */
  async repair(
    view: View,
    state: BackgroundAuditRecord,
    { report, driftedKeys }: { report: AuditReportRecord; driftedKeys: readonly Key[] },
    signal: AbortSignal,
  ): Promise<Partial<BackgroundAuditRecord>> {
    const { env, audits } = this.#dependencies
    const [finding] = report.findings
    if (!finding) return { sampleFactor: Math.max(1, state.sampleFactor / 2) }

    const atMs = env.now()
    const keyCount = driftedKeys.length
    const needsFullAudit =
      state.sampleFactor === MAX_SAMPLE_FACTOR &&
      keyCount >= report.checked * WIDESPREAD_DRIFT_RATIO &&
      (state.fullAuditAtMs === null || atMs - state.fullAuditAtMs > FULL_AUDIT_INTERVAL_MS)
    const mayRemove = needsFullAudit || report.extra + report.failing > 0
    const refusal = mayRemove ? await this.#checkRemovals(view) : undefined
    const action = refusal
      ? `They are not rebuilt, because ${refusal} If the source is right, run thor audit --repair.`
      : `They are being rebuilt${needsFullAudit ? ', and so is any other that a full audit finds' : ''}.`
    env.log.error(
      { alarm: 'drift', view: view.name, keys: driftedKeys.slice(0, MAX_LOGGED_KEYS) },
      `${keyCount} of ${report.checked} audited keys differ from a fresh build. ${action}`,
    )
    const lastDrift = { atMs, keyCount, isRepaired: !refusal, finding }
    if (refusal) return { lastDrift, sampleFactor: 1 }

    const request = { keys: driftedKeys, sections: null, lane: 'backfill', cause: 'repair', atMs } as const
    await rebuildKeys(this.#dependencies, view, request, signal)
    if (needsFullAudit) await audits.startAutomatic(view)
    return {
      lastDrift,
      repairedCount: state.repairedCount + keyCount,
      sampleFactor: Math.min(MAX_SAMPLE_FACTOR, state.sampleFactor * SAMPLE_GROWTH_FACTOR),
      ...(needsFullAudit && { fullAuditAtMs: atMs }),
    }
  }

  /** Returns why a repair is unsafe: drift on that scale suggests that the source is wrong, not the documents. */
  async #checkRemovals(view: View): Promise<string | undefined> {
    const sample = await sampleRemovals(this.#dependencies, view)
    if (!exceedsRemovalLimit(sample)) return undefined
    const { keyCount, removedKeys, failures } = sample
    return `of ${keyCount} sampled live keys, ${removedKeys.length} would be removed and ${failures.length} would fail.`
  }
}
