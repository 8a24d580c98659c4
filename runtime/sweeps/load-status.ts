import type { View } from '../../actors/view/view.ts'
import { type FullLoadReconciler, getOutputNames, type UnavailableOutputs } from './full-load-reconciler.ts'

/** The last known `UnavailableOutputs`, so that a display request can check them without I/O. */
export class LoadStatus implements UnavailableOutputs {
  loading: readonly string[]
  refilling: readonly string[] = []
  viewsWithSortKeys: readonly string[] = []
  readonly #fullLoads: FullLoadReconciler

  constructor(views: readonly View[], fullLoads: FullLoadReconciler) {
    this.loading = getOutputNames(views)
    this.#fullLoads = fullLoads
  }

  async refresh(): Promise<void> {
    Object.assign(this, await this.#fullLoads.getUnavailableOutputs())
  }
}
