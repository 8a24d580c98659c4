import type { Stamp } from '../../actors/core/stamp.ts'
import type { RebuildAttempt } from '../../actors/document/write.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { Metrics } from '../observability/metrics.ts'

/** Time synchronization makes smaller steps. Their documents are corrected too, but with no alarm. */
const TOLERANCE_MS = 1000
const LOG_INTERVAL_MS = 60_000

/** Reports the documents that were built for a later time than the source's clock now reads. */
export class ClockStepAlarm {
  readonly #env: Environment
  readonly #metrics: Metrics
  readonly #silentUntilMs = new Map<View, number>()

  constructor({ env, metrics }: { readonly env: Environment; readonly metrics: Metrics }) {
    this.#env = env
    this.#metrics = metrics
  }

  /** The replaced stamp was read before `sourceTime`, so a clock that only advances never raises the alarm. */
  checkReplacedStamp(view: View, { validFrom }: Stamp, { key, sourceTime }: RebuildAttempt): void {
    if (!validFrom || Number(validFrom) - Number(sourceTime) <= TOLERANCE_MS) return
    this.#metrics.clockCorrections.inc({ view: view.name })
    const nowMs = this.#env.now()
    if (nowMs < (this.#silentUntilMs.get(view) ?? 0)) return
    this.#silentUntilMs.set(view, nowMs + LOG_INTERVAL_MS)
    const source = view.root.source.name
    this.#env.log.error(
      { alarm: 'clock-step', source, view: view.name, key },
      `The clock of source "${source}" stepped back: it reads ${sourceTime.toISOString()}, but had reached ${new Date(validFrom).toISOString()}. The affected documents are being rebuilt. Check the time synchronization of its server.`,
    )
  }
}
