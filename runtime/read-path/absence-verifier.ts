import { ThorError } from '../../actors/core/error.ts'
import type { Output } from '../../actors/view/output.ts'
import type { View } from '../../actors/view/view.ts'
import { batchPerTick } from '../base/batching.ts'
import type { Environment } from '../base/environment.ts'
import { getOutputLocation, readSentinelStatus, type SentinelDependencies } from '../state/sentinels.ts'

export interface AbsenceVerifierDependencies extends SentinelDependencies {
  readonly env: Environment
  readonly loadStatus: { readonly refilling: readonly string[]; refresh(): Promise<void> }
}

export const createRefillingError = (outputName: string) =>
  new ThorError(
    'loading',
    `The collection of output "${outputName}", or of one that it merges, was emptied, dropped or restored, and is being reloaded.`,
  )

/** Tells a key that is not live from one whose document was lost, before any worker has detected the loss. */
export class AbsenceVerifier {
  readonly #dependencies: AbsenceVerifierDependencies
  readonly #batchedChecks = new Map<Output, (items: readonly never[]) => Promise<void>>()
  /** The revision that each sentinel had when its collection was last known to be complete. */
  readonly #completeRevisions = new Map<Output, string>()

  constructor(dependencies: AbsenceVerifierDependencies) {
    this.#dependencies = dependencies
  }

  /** Call it after a read that lacks a document, and before its result is served or cached. */
  assertComplete(view: View, output: Output): Promise<void> {
    const createCheck = () => batchPerTick(this.#dependencies.env, () => this.#check(view, output))
    return this.#batchedChecks.getOrInsertComputed(output, createCheck)([])
  }

  async #check(view: View, output: Output): Promise<void> {
    const { store, loadStatus } = this.#dependencies
    const location = getOutputLocation(view, output)
    const current = await store.readSentinel(location, output.cache ? 'primary' : 'secondary')
    if (current && current.revision === this.#completeRevisions.get(output)) return

    const { sentinel, hasLostWrites } = await readSentinelStatus(this.#dependencies, location)
    if (hasLostWrites) throw createRefillingError(output.name)
    if (!sentinel) return
    // A loss is recorded before its sentinel is repaired, so this shows any reload that is incomplete.
    await loadStatus.refresh()
    if (loadStatus.refilling.includes(output.name)) throw createRefillingError(output.name)
    this.#completeRevisions.set(output, sentinel.revision)
  }
}
