import { setTimeout as sleep } from 'node:timers/promises'
import { fetchJson } from './harness.ts'
import { READ_ORDER_KEY } from './keys.ts'

const READ_INTERVAL_MS = 50

/** Turns one product's `group_no`, which the uncached output serves, into a counter. */
export const incrementReadOrderCounter = (catalog) =>
  catalog('update product set group_no = group_no + 1 where product_no = $1', [READ_ORDER_KEY])

/** Checks that consecutive reads of an uncached output, which may go to any MongoDB member, never go backwards. */
export class ReadOrderChecker {
  incrementCount = 0
  readonly violations: string[] = []
  readonly #api
  #last: { pid: number; value: number } | undefined

  constructor(api) {
    this.#api = api
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) await Promise.allSettled([this.#checkNextRead(), sleep(READ_INTERVAL_MS)])
  }

  async #checkNextRead(): Promise<void> {
    const { pid } = this.#api
    const path = `/v1/product_index/${READ_ORDER_KEY}`
    const value = Number((await fetchJson(this.#api, path)).groupNo)
    // The guarantee holds for one process, so a restart begins a new sequence.
    const previous = this.#last?.pid === pid ? this.#last.value : value
    if (value > previous) this.incrementCount++
    else if (value !== previous) this.violations.push(`${path} returned groupNo ${value} after ${previous}.`)
    this.#last = { pid, value }
  }
}
