import { setTimeout as sleep } from 'node:timers/promises'
import { RESERVED_PRODUCTS } from '../../api/demo/generator.ts'
import { simulateSellers } from '../../api/demo/sellers.ts'
import { SeededRandom } from '../simulation/seeded-random.ts'
import { fetchJson } from './harness.ts'
import { incrementReadOrderCounter } from './read-order-checker.ts'

const READS_PER_SECOND = 20
const KEYS_PER_READ = 20
const READ_ORDER_INCREMENTS_PER_SECOND = 4
/** The number of temporary products that exist at one time. */
const TEMPORARY_PRODUCT_COUNT = 20

/**
 * Half of the changes come from the demo's sellers. The other half have an order that is visible in the store:
 * counters that only increase, and temporary products, with negative numbers, that are inserted and deleted
 * once. Errors are expected during faults: failed reads are counted, and failed changes are ignored.
 */
export function createTraffic({ sql, api, products, seed, changesPerSecond }) {
  const counts = { statementCount: 0, readCount: 0, failedReadCount: 0 }
  const countStatements = (execute) => async (text, values?) => {
    const rows = await execute(text, values)
    counts.statementCount++
    return rows
  }
  const [catalog, community] = [sql.catalog, sql.community].map(countStatements)
  const [sellerRandom, changeRandom, readRandom] = [1, 2, 3].map(
    (offset) => new SeededRandom(seed * 4 + offset),
  )
  const pickProductKey = (random) =>
    String(RESERVED_PRODUCTS + 1 + Math.floor((products - RESERVED_PRODUCTS) * random.nextFloat() ** 3))
  let lastTemporaryProductNo = 0

  function commitMonotonicChange() {
    const sample = changeRandom.nextFloat()
    const key = pickProductKey(changeRandom)
    if (sample < 0.7)
      return catalog('update product set brand = (brand::int + 1)::text where product_no = $1', [key])
    if (sample < 0.9)
      return community('update product_counter set view_count = view_count + 1 where product_no = $1', [key])
    if (sample < 0.997) {
      return catalog(
        `with deleted as (
           delete from product where product_no < 0 and product_no >= $1::bigint + ${TEMPORARY_PRODUCT_COUNT})
         insert into product (product_no, seller_no, name, brand) values ($1, 2, 'temporary', '0')`,
        [String(--lastTemporaryProductNo)],
      )
    }
    return catalog(
      `update delivery_policy set fee = fee + 1
       where policy_no = (select delivery_policy_no from product where product_no = $1)`,
      [key],
    )
  }

  async function readProducts() {
    counts.readCount++
    const keys = Array.from({ length: KEYS_PER_READ }, () => pickProductKey(readRandom))
    await fetchJson(api, `/v1/products?keys=${keys}`).catch(() => counts.failedReadCount++)
  }

  function runLoops(signal: AbortSignal) {
    async function repeatUntilAborted(perSecond, action) {
      while (!signal.aborted) await Promise.allSettled([action(), sleep(1000 / perSecond)])
    }
    const sellerOptions = {
      changesPerSecond: changesPerSecond / 2,
      random: () => sellerRandom.nextFloat(),
      sleep: (ms) => sleep(ms),
      signal,
    }
    return Promise.all([
      // Restarts the sellers after an error.
      repeatUntilAborted(10, () => simulateSellers({ catalog, community }, sellerOptions)),
      repeatUntilAborted(changesPerSecond / 2, commitMonotonicChange),
      repeatUntilAborted(READ_ORDER_INCREMENTS_PER_SECOND, () => incrementReadOrderCounter(catalog)),
      repeatUntilAborted(READS_PER_SECOND, readProducts),
    ])
  }

  let abortController: AbortController | undefined
  let loops: Promise<unknown> | undefined
  return {
    counts,
    start() {
      abortController = new AbortController()
      loops = runLoops(abortController.signal)
    },
    async stop() {
      abortController?.abort()
      await loops
    },
  }
}
