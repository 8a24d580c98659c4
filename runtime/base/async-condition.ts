/** A condition variable: tasks wait for a predicate without polling it. */
export class AsyncCondition {
  #waiters: (() => void)[] = []

  /** Wakes all `waitUntil` callers so that they re-evaluate their predicates. */
  notifyAll(): void {
    if (this.#waiters.length > 0) for (const wake of this.#waiters.splice(0)) wake()
  }

  /** Resolves once `predicate` holds or `signal` aborts. */
  async waitUntil(predicate: () => boolean, signal: AbortSignal): Promise<void> {
    if (predicate()) return
    const onAbort = () => this.notifyAll()
    signal.addEventListener('abort', onAbort)
    while (!predicate() && !signal.aborted) await new Promise<void>((wake) => this.#waiters.push(wake))
    signal.removeEventListener('abort', onAbort)
  }
}

export const waitForAbort = (signal: AbortSignal): Promise<void> =>
  new AsyncCondition().waitUntil(() => false, signal)
