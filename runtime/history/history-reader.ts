import type { Key } from '../../actors/core/key.ts'
import type { Output } from '../../actors/view/output.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { HistoryCheckpointRecord } from '../ports/records.ts'
import type { DocumentStore } from '../ports/store.ts'
import { findLowestValue } from './lowest-value.ts'

/** A history that lags by more than this may lack a value that was displayed. */
const MAX_LAG_MS = 60_000
const DAY_MS = 24 * 60 * 60 * 1000

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly getHistoryCheckpoints: (storeName: string | undefined) => RecordCollection<HistoryCheckpointRecord>
}

/** Queries the histories of outputs. Each result says which period was recorded. */
export class HistoryReader {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Newest first. `next` is the `before` of the next page. */
  async readPage(
    view: View,
    output: Output,
    key: Key,
    { before, limit }: { before?: bigint; limit: number },
  ) {
    const [entries, coverage] = await Promise.all([
      this.#dependencies.store.getHistory(view, output).entries.list(key, { before, limit: limit + 1 }),
      this.#getCoverage(output, 0),
    ])
    return {
      items: entries.slice(0, limit).map(({ at, cause, live, values }) => ({ at, cause, live, values })),
      next: entries.length > limit ? String(entries[limit - 1]?.sequence) : null,
      ...coverage,
    }
  }

  /** The lowest number at `path` in the last `days`. */
  async findLowest(view: View, output: Output, key: Key, { path, days }: { path: string; days: number }) {
    const { env, store } = this.#dependencies
    const from = new Date(env.now() - days * DAY_MS)
    const [lowest, coverage] = await Promise.all([
      findLowestValue(store.getHistory(view, output).entries, key, path, from),
      this.#getCoverage(output, from.getTime()),
    ])
    const { recordedSince, recordedUntil, gaps } = coverage
    const isCurrent = env.now() - Number(recordedUntil) < MAX_LAG_MS
    const complete = recordedSince !== null && recordedSince <= from && gaps.length === 0 && isCurrent
    return { of: path, from, lowest, complete, ...coverage }
  }

  async #getCoverage({ name, history }: Output, gapsAfterMs: number) {
    const [checkpoint] = await this.#dependencies.getHistoryCheckpoints(history?.store).find({ id: name })
    const gaps = checkpoint?.gaps.filter(({ toMs }) => toMs > gapsAfterMs) ?? []
    return {
      recordedSince: checkpoint ? new Date(checkpoint.sinceMs) : null,
      recordedUntil: checkpoint ? new Date(checkpoint.caughtUpMs ?? checkpoint.reachedMs) : null,
      gaps: gaps.map(({ fromMs, toMs }) => ({ from: new Date(fromMs), to: new Date(toMs) })),
    }
  }
}
