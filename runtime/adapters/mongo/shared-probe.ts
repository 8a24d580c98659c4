/** A request whose success holds for some time, and which concurrent callers share. Times are `performance.now()`. */
export class SharedProbe {
  readonly #send: () => Promise<unknown>
  /** When the last successful request started. */
  #succeededAtMs = -Infinity
  #pendingRequest: Promise<void> | undefined

  constructor(send: () => Promise<unknown>) {
    this.#send = send
  }

  hasSucceededSince(timeMs: number): boolean {
    return this.#succeededAtMs >= timeMs
  }

  /** Rejects if a request fails. One that is already pending may have started too early, so another can follow. */
  async runUnlessSucceededSince(timeMs: number): Promise<void> {
    while (!this.hasSucceededSince(timeMs)) {
      this.#pendingRequest ??= this.#run()
      await this.#pendingRequest
    }
  }

  async #run(): Promise<void> {
    const startMs = performance.now()
    try {
      await this.#send()
      this.#succeededAtMs = startMs
    } finally {
      this.#pendingRequest = undefined
    }
  }
}
