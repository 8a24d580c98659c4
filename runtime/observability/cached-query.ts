import type { Environment } from '../base/environment.ts'
import { withTimeout } from '../base/timeout.ts'

/** How long a scrape waits for the query. */
const WAIT_TIMEOUT_MS = 500
/** A result is reused for this long, which bounds the load that frequent scrapes put on a server. */
const RESULT_TTL_MS = 2000
/** The previous result is discarded once a query has been pending for this long. */
const MAX_PENDING_MS = 30_000

/** A server query behind a gauge. At most one is in flight, and no scrape waits long for it. */
export class CachedQuery<Result> {
  readonly #env: Environment
  readonly #query: () => Promise<Result>
  #last: { result: Result | undefined; atMs: number } = { result: undefined, atMs: -Infinity }
  #pending: { wait: Promise<void>; sinceMs: number } | undefined

  constructor(env: Environment, query: () => Promise<Result>) {
    this.#env = env
    this.#query = query
  }

  /** Undefined if the last query failed, or if the current one has been pending for too long. */
  async getResult(): Promise<Result | undefined> {
    const nowMs = this.#env.now()
    if (nowMs - this.#last.atMs >= RESULT_TTL_MS) this.#pending ??= { wait: this.#refresh(), sinceMs: nowMs }
    await this.#pending?.wait
    // Expiring by the result's age would hide every result of a slow server from infrequent scrapes.
    return nowMs - (this.#pending?.sinceMs ?? nowMs) < MAX_PENDING_MS ? this.#last.result : undefined
  }

  /** Resolves after `WAIT_TIMEOUT_MS` at the latest. The query then continues in the background. */
  #refresh(): Promise<void> {
    const finished = this.#query()
      .catch(() => undefined)
      .then((result) => {
        this.#last = { result, atMs: this.#env.now() }
        this.#pending = undefined
      })
    return withTimeout(this.#env, WAIT_TIMEOUT_MS, 'Gauge query', () => finished).catch(() => {})
  }
}
