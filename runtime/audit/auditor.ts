import { ThorError } from '../../actors/core/error.ts'
import type { Key } from '../../actors/core/key.ts'
import { isDue } from '../../actors/core/stamp.ts'
import { RebuildError } from '../../actors/document/rebuild-error.ts'
import type { DatabaseSource } from '../../actors/view/source.ts'
import type { View } from '../../actors/view/view.ts'
import { splitIntoChunks } from '../base/batching.ts'
import type { AuditFindingRecord, AuditReportRecord } from '../ports/records.ts'
import type { SourceDatabase } from '../ports/source-database.ts'
import type { DocumentStore } from '../ports/store.ts'
import { buildFreshDocuments, SourceUnavailableError } from '../sources/fresh-build.ts'
import type { SourceReader } from '../sources/source-reader.ts'
import { type AuditPageResult, addToReport, EMPTY_REPORT } from './audit-report.ts'
import type { CatchUpBarrier } from './catch-up-barrier.ts'
import { diffDocument, getRefreshedSections } from './diff-document.ts'

const BATCH_SIZE = 500
export const MAX_CONFIRMATION_ROUNDS = 3
const DEFAULT_CATCH_UP_TIMEOUT_MS = 60_000

/** A document that differs from a fresh build, possibly only because a change is still in flight. */
interface DriftCandidate {
  readonly finding: AuditFindingRecord
  /** Read before the source. */
  readonly revision: string | undefined
  /** Whether it is owed, or due for a wake-up. */
  readonly hasPendingRebuild: boolean
}

interface Dependencies {
  readonly store: DocumentStore
  readonly sourceReader: SourceReader
  readonly catchUpBarrier: CatchUpBarrier
  readonly getDatabase: (source: DatabaseSource) => SourceDatabase
}

/** Compares stored documents with fresh builds. */
export class Auditor {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Adds one page of keys to `report`. Without a `report`, it starts one with the view's invalid ids. */
  async auditPage(
    view: View,
    keys: readonly Key[],
    report: AuditReportRecord | undefined,
    signal: AbortSignal,
    catchUpTimeoutMs = DEFAULT_CATCH_UP_TIMEOUT_MS,
  ): Promise<{ report: AuditReportRecord; driftedKeys: Key[] }> {
    const result = await this.#findDrift(view, keys, () =>
      this.#dependencies.catchUpBarrier.waitForCatchUp(view, catchUpTimeoutMs, signal),
    )
    const previous = report ?? addToReport(EMPTY_REPORT, await this.#auditInvalidIds(view))
    return { report: addToReport(previous, result), driftedKeys: getDistinctKeys(result.findings) }
  }

  /** No key maps to a document with an invalid id, so no rebuild can repair it. */
  async deleteInvalidIds(view: View, scope: 'all' | 'stamped' = 'all'): Promise<void> {
    for (const output of view.outputs)
      await this.#dependencies.store.getCollection(view, output).deleteInvalidIds?.(scope)
  }

  /**
   * Every rebuild sets a new revision. So a document that differed, and still has the same revision after
   * all changes up to that moment were applied, was not waiting for any of them.
   */
  async #findDrift(
    view: View,
    keys: readonly Key[],
    waitForCatchUp: () => Promise<void>,
  ): Promise<AuditPageResult> {
    const findings: AuditFindingRecord[] = []
    let unsettled = 0
    const recheck = async (previous: readonly DriftCandidate[]) => {
      const ids = new Set(previous.map(getDocumentId))
      const current = await this.#findCandidates(
        view,
        getDistinctKeys(previous.map(({ finding }) => finding)),
      )
      return current.filter((candidate) => ids.has(getDocumentId(candidate)))
    }
    // Most changes are applied within milliseconds, so a second comparison usually avoids the wait.
    let candidates = await recheck(await this.#findCandidates(view, keys))
    for (let round = 0; round < MAX_CONFIRMATION_ROUNDS; round++) {
      if (candidates.every(({ hasPendingRebuild }) => hasPendingRebuild)) break
      await waitForCatchUp()
      const previousById = new Map(candidates.map((candidate) => [getDocumentId(candidate), candidate]))
      const rewritten: DriftCandidate[] = []
      for (const candidate of await recheck(candidates)) {
        const { revision, finding } = previousById.get(getDocumentId(candidate)) as DriftCandidate
        if (candidate.hasPendingRebuild) unsettled++
        else if (candidate.revision === revision) findings.push(finding)
        else rewritten.push(candidate)
      }
      candidates = rewritten
    }
    return { checked: keys.length, unsettled: unsettled + candidates.length, findings }
  }

  async #findCandidates(view: View, allKeys: readonly Key[]): Promise<DriftCandidate[]> {
    const { store, sourceReader, getDatabase } = this.#dependencies
    const candidates: DriftCandidate[] = []
    for (const keys of splitIntoChunks(allKeys, BATCH_SIZE)) {
      const storedByOutput = await Promise.all(
        view.outputs.map((output) => store.getCollection(view, output).readDocuments(keys)),
      )
      // A scheduled section may be expensive, so it is loaded only to compare a document of another definition.
      const hasOtherDefinition = storedByOutput.some((documents) =>
        documents.values().some(({ stamp }) => stamp?.definition !== view.definitionId),
      )
      const skippedSections = hasOtherDefinition ? 0n : getRefreshedSections(view) & ~view.livenessSections
      const buildsByKey = await buildFreshDocuments(sourceReader, view, keys, skippedSections)
      const now = await getDatabase(view.root.source).getCurrentTime()
      for (const [key, builds] of buildsByKey) {
        if (builds instanceof SourceUnavailableError) throw new ThorError('unavailable', builds.message)
        for (const output of view.outputs) {
          const stored = storedByOutput[output.index]?.get(key)
          const fresh = builds instanceof RebuildError ? builds : builds[output.index]
          const finding = fresh && diffDocument(view, output, key, stored, fresh)
          if (!finding) continue
          const stamp = stored?.stamp
          candidates.push({
            finding,
            revision: stamp?.revision,
            hasPendingRebuild: Boolean(stamp && (stamp.owed || isDue(stamp, now))),
          })
        }
      }
    }
    return candidates
  }

  async #auditInvalidIds(view: View): Promise<AuditPageResult> {
    const error = `Its _id is not of the type of the view's keys (${view.keyType}).`
    const findings: AuditFindingRecord[] = []
    for (const output of view.outputs) {
      const collection = this.#dependencies.store.getCollection(view, output)
      const ids = (await collection.findInvalidIds?.()) ?? []
      for (const key of ids)
        findings.push({ kind: 'extra', output: output.name, key, fields: [], error, lastWrite: null })
    }
    return { checked: 0, unsettled: 0, findings }
  }
}

const getDocumentId = ({ finding }: DriftCandidate) => `${finding.output}/${finding.key}`

const getDistinctKeys = (findings: readonly AuditFindingRecord[]): Key[] => [
  ...new Set(findings.map(({ key }) => key)),
]
