import { setTimeout as sleep } from 'node:timers/promises'
import { splitIntoChunks } from '../../runtime/base/batching.ts'
import { getPartition } from '../../runtime/base/partitioning.ts'
import { SeededRandom } from '../simulation/seeded-random.ts'
import { getMonotonicMs } from './clock.ts'

const HOT_KEY_COUNT = 1000
const HOT_KEY_PROBABILITY = 0.9
const ROWS_PER_TRANSACTION = 100

const random = new SeededRandom(1)
const pickIndex = (length) => random.nextInteger(0, length - 1)

/** Each returns a function that samples one key. The hot keys are evenly spaced over the key range. */
export const KEY_DISTRIBUTIONS = {
  uniform: (productCount) => () => String(1 + pickIndex(productCount)),
  skewed: (productCount) => () => {
    const index = random.nextBoolean(HOT_KEY_PROBABILITY)
      ? pickIndex(HOT_KEY_COUNT) * Math.floor(productCount / HOT_KEY_COUNT)
      : pickIndex(productCount)
    return String(1 + index)
  },
}

/** Returns '1' to `count`. */
export const createSequentialKeys = (count) => Array.from({ length: count }, (_, index) => String(index + 1))

/** A statement updates a row only once, so its keys must be distinct for each to count as a change. */
export function sampleDistinctKeys(sampleKey, count) {
  const keys = new Set()
  while (keys.size < count) keys.add(sampleKey())
  return [...keys]
}

/** Partitions sampled keys among writers, so that they share no row. A duplicate key goes into a later statement. */
export function* generateStatements(sampleKey, writerCount, keysPerStatement) {
  const pendingByWriter = Array.from({ length: writerCount }, () => [])
  while (true) {
    const key = sampleKey()
    const writerIndex = getPartition(key, writerCount)
    const statements = pendingByWriter[writerIndex]
    if (statements.every((keys) => keys.has(key))) statements.push(new Set())
    statements.find((keys) => !keys.has(key)).add(key)
    if (statements[0].size === keysPerStatement) yield { writerIndex, keys: [...statements.shift()] }
  }
}

/** Locks rows in key order, so that overlapping statements cannot deadlock. */
export const raisePrices = (sql, keys) =>
  sql(
    `update product_price set sale_price = sale_price + 100 where product_no = any(array(
       select product_no from product_price where product_no = any($1::bigint[]) order by 1 for update))`,
    [keys],
  )

/** Commits `count` price changes, and returns their keys in order. */
export async function commitPriceChanges(sql, sampleKey, count) {
  const keys = Array.from({ length: count / ROWS_PER_TRANSACTION }, () =>
    sampleDistinctKeys(sampleKey, ROWS_PER_TRANSACTION),
  ).flat()
  for (const chunk of splitIntoChunks(keys, ROWS_PER_TRANSACTION)) await raisePrices(sql, chunk)
  return keys
}

/** Open-loop load: starts each `action` on schedule, even if earlier ones are running. Returns the due times. */
export async function runAtFixedRate(perSecond, count, action) {
  const startMs = getMonotonicMs()
  const dueTimesMs = Array.from({ length: count }, (_, index) => startMs + (index * 1000) / perSecond)
  const promises = []
  for (const [index, dueMs] of dueTimesMs.entries()) {
    const delayMs = dueMs - getMonotonicMs()
    if (delayMs > 0) await sleep(delayMs)
    // If the timer fired early, latency is measured from now.
    dueTimesMs[index] = Math.min(dueMs, getMonotonicMs())
    const promise = action(index, dueTimesMs[index])
    // It is awaited below. Until then, an unhandled rejection would end the process.
    promise.catch(() => {})
    promises.push(promise)
  }
  await Promise.all(promises)
  return dueTimesMs
}
