import { type Key, toKey } from '../../actors/core/key.ts'
import type { Output } from '../../actors/view/output.ts'
import type { View } from '../../actors/view/view.ts'
import type { RebuildDispatcher } from '../actor-system/rebuild-dispatcher.ts'
import type { Environment } from '../base/environment.ts'
import type { DocumentStore } from '../ports/store.ts'
import type { CheckpointStore } from '../state/checkpoint-store.ts'
import { getCollectionStreamId } from '../state/stream-ids.ts'
import type { FullLoadReconciler } from './full-load-reconciler.ts'
import { rebuildKeys } from './rebuild-keys.ts'

const PAGE_SIZE = 2000
/** A restore is assumed to have ended once it has added no document for this long. */
const QUIET_PERIOD_MS = 60 * 60 * 1000

interface Dependencies {
  readonly env: Environment
  readonly views: readonly View[]
  readonly store: DocumentStore
  readonly checkpoints: CheckpointStore
  readonly fullLoads: FullLoadReconciler
  readonly dispatcher: RebuildDispatcher
}

interface Scan {
  readonly lostAtMs: number
  /** When the reload was last seen running, or a restored document was last found. */
  activeAtMs: number
  /** Undefined between passes. */
  after?: Key
}

/**
 * A restore that outlasts the reload of its collection adds old documents behind the sweep. The reload rewrote
 * every document, so this rebuilds any that was written before the loss.
 */
export class RestoredDocumentScanner {
  readonly #dependencies: Dependencies
  /** By the epoch that the loss started. */
  readonly #scans = new Map<string, Scan>()

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Scans one page of each output that was lost recently. */
  async scanPages(signal: AbortSignal): Promise<void> {
    const { env, views, checkpoints, fullLoads } = this.#dependencies
    const streams = await checkpoints.listStreams()
    for (const { view, output } of views.flatMap((view) =>
      view.outputs.map((output) => ({ view, output })),
    )) {
      const loss = streams.find(({ id }) => id === getCollectionStreamId(output))
      if (!loss) continue
      const scan = this.#scans.getOrInsert(loss.epoch, { lostAtMs: loss.atMs, activeAtMs: loss.atMs })
      if ((await fullLoads.getUnavailableOutputs()).refilling.includes(output.name))
        scan.activeAtMs = env.now()
      else if (scan.after !== undefined || env.now() < scan.activeAtMs + QUIET_PERIOD_MS)
        await this.#scanPage(view, output, scan, signal)
    }
  }

  async #scanPage(view: View, output: Output, scan: Scan, signal: AbortSignal): Promise<void> {
    const { env, store } = this.#dependencies
    const collection = store.getCollection(view, output)
    const page = await collection.scanKeys({ after: scan.after, limit: PAGE_SIZE })
    const stamps = await collection.readStamps(page.filter((key) => toKey(view.keyType, key) === key))
    // A failed rebuild keeps `writtenAt`, and has its own retries.
    const keys = [...stamps]
      .filter(([, { writtenAt, owed }]) => !owed && writtenAt.getTime() < scan.lostAtMs)
      .map(([key]) => key)
    if (keys.length > 0) {
      scan.activeAtMs = env.now()
      const request = { keys, cause: 'recovery', sections: null, lane: 'backfill', atMs: env.now() } as const
      await rebuildKeys(this.#dependencies, view, request, signal)
    }
    scan.after = page[PAGE_SIZE - 1]
  }
}
