import type { Key } from '../../actors/core/key.ts'
import type { Environment } from '../base/environment.ts'

interface ThrottleWindow {
  readonly endsAtMs: number
  /** Releases the offset of the first signal that was deferred in this window. */
  releaseOffset?: () => void
}

interface Dependencies {
  readonly env: Environment
  readonly intervalMs: number
  /** Beyond this many keys, the oldest window ends early. */
  readonly maxKeys: number
  /** Runs the deferred rebuild, and calls `releaseOffset` when it is acknowledged. */
  readonly rebuild: (key: Key, releaseOffset: () => void) => void
  /** Ends all windows. */
  readonly signal: AbortSignal
}

/**
 * Implements a section's `minIntervalMs`: at most one rebuild per key and window. The first deferred signal
 * of a window holds its offset, so it is redelivered after a crash. Later ones coalesce with it.
 */
export class SectionThrottle {
  /** In the order in which they end. */
  readonly #windows = new Map<Key, ThrottleWindow>()
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Returns true if `key` is throttled. The offset is then held until the deferred rebuild is acknowledged. */
  tryDefer(key: Key, holdOffset: () => () => void): boolean {
    const window = this.#windows.get(key)
    if (window) {
      window.releaseOffset ??= holdOffset()
      return true
    }
    const wasEmpty = this.#windows.size === 0
    for (const oldest of this.#windows) {
      if (this.#windows.size < this.#dependencies.maxKeys) break
      this.#endWindow(...oldest)
    }
    this.#startWindow(key)
    if (wasEmpty) void this.#expireWindows()
    return false
  }

  async #expireWindows(): Promise<void> {
    const { env, signal } = this.#dependencies
    // A Map iterator also visits the entries that are added during the iteration.
    for (const [key, window] of this.#windows) {
      const remainingMs = window.endsAtMs - env.now()
      if (remainingMs > 0 && !signal.aborted) await env.sleep(remainingMs, signal)
      if (this.#windows.get(key) !== window) continue
      this.#endWindow(key, window)
      if (window.releaseOffset && !signal.aborted) this.#startWindow(key)
    }
  }

  #startWindow(key: Key): void {
    this.#windows.set(key, { endsAtMs: this.#dependencies.env.now() + this.#dependencies.intervalMs })
  }

  #endWindow(key: Key, { releaseOffset }: ThrottleWindow): void {
    this.#windows.delete(key)
    if (releaseOffset) this.#dependencies.rebuild(key, releaseOffset)
  }
}
