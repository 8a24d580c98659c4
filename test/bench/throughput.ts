import { waitUntil } from '../../deploy/local/wait-until.ts'
import { getPartition } from '../../runtime/base/partitioning.ts'
import { getMonotonicMs } from './clock.ts'
import {
  DEFAULT_STORE_CONFIG,
  PARTITION_COUNT,
  SLOW_POLLING,
  STOREWIDE_COUPON_NO,
  TUNED_STORE_CONFIG,
} from './harness.ts'
import { startCpuMeter } from './resource-usage.ts'
import { commitPriceChanges, createSequentialKeys, KEY_DISTRIBUTIONS } from './workload.ts'

const BASELINE_CONCURRENCIES = [8, 24, 60, 120]
const DATA_TO_CACHE_RATIO = 4
const PRICE_SECTIONS = ['basePrice']

/**
 * Runs `workload`, and returns its rate and its cost per change. The last of `processNames` does the writes.
 * The time runs from the workload's `startMs`, or else from the first source read, to the last write.
 */
async function measureThroughput(harness, processNames, workload) {
  const writer = harness.processes[processNames.at(-1)]
  await writer.call('resetMeter')
  const readCpuMeter = startCpuMeter({
    ...Object.fromEntries(processNames.map((name) => [name, harness.processes[name]])),
    ...harness.servers,
  })
  const { changeCount, startMs } = await workload()
  const { queryCount, writeCount, firstReadMs, lastWriteMs } = await writer.call('readMeter')
  return {
    changes: changeCount,
    perSecond: (changeCount * 1000) / (lastWriteMs - (startMs ?? firstReadMs)),
    cpuMicroseconds: readCpuMeter(changeCount),
    queries: queryCount / changeCount,
    writes: writeCount / changeCount,
  }
}

const measureFloor = (harness, database, sections, keys) =>
  measureThroughput(harness, ['floor'], async () => {
    const startMs = getMonotonicMs()
    // Duplicate keys cost nothing, which is the upper bound of what coalescing could save Thor.
    await harness.processes.floor.call('rebuild', database, sections, [...new Set(keys)])
    return { changeCount: keys.length, startMs }
  })

async function measureBaseline(harness, keys, concurrency) {
  const { baseline } = harness.processes
  const topic = `baseline-${crypto.randomUUID()}`
  await harness.broker.ensureTopic(topic, PARTITION_COUNT)
  await harness.broker.publish(
    topic,
    keys.map((key) => ({
      partition: getPartition(key, PARTITION_COUNT),
      value: Buffer.from(JSON.stringify({ keys: [key], sections: PRICE_SECTIONS })),
    })),
  )
  return measureThroughput(harness, ['baseline'], async () => {
    await baseline.call('start', { topic, concurrency, fromBeginning: true })
    await waitUntil(async () => (await baseline.call('getCompletedCount')) >= keys.length, SLOW_POLLING)
    await baseline.call('stop')
    return { changeCount: keys.length }
  })
}

export async function measureFirstLoad(harness, sizes) {
  const { productCount, processes } = harness
  await harness.startThor('api', 'host')
  await processes.floor.call('rebuild', 'floor', null, createSequentialKeys(sizes.warmUp))
  await processes.floor.call('resetDatabase', 'floor')
  const floor = await measureFloor(harness, 'floor', null, createSequentialKeys(productCount))
  await processes.floor.call('resetDatabase', 'floor')

  const thor = await measureThroughput(harness, ['router', 'host'], async () => {
    await harness.startThor('router')
    await harness.waitUntilReady()
    return { changeCount: productCount }
  })
  await harness.waitUntilIdle()
  await harness.assertNoDrift(Array.from({ length: sizes.floor }, KEY_DISTRIBUTIONS.uniform(productCount)))
  return { thor, floor }
}

/** The baseline's messages are already in Kafka, whereas Thor must also read its changes from the WAL. */
export async function measurePriceChanges(harness, sizes, distribution) {
  const sampleKey = KEY_DISTRIBUTIONS[distribution](harness.productCount)
  const commitChanges = (count) => commitPriceChanges(harness.sql, sampleKey, count)
  await harness.stopThor('router')
  const trials = []
  // The first trial is a warm-up. The fastest trial is the baseline's result.
  for (const concurrency of [BASELINE_CONCURRENCIES[1], ...BASELINE_CONCURRENCIES]) {
    const keys = await commitChanges(sizes.baseline)
    trials.push({ concurrency, ...(await measureBaseline(harness, keys, concurrency)) })
  }
  const baseline = {
    ...trials.toSorted((a, b) => b.perSecond - a.perSecond)[0],
    tries: trials.map(({ concurrency, perSecond }) => [concurrency, perSecond]),
  }
  const floor =
    distribution === 'uniform'
      ? await measureFloor(harness, 'thor', PRICE_SECTIONS, await commitChanges(sizes.uniform))
      : undefined
  await harness.startThor('router')
  await harness.waitUntilIdle()

  await harness.stopThor('router')
  const keys = await commitChanges(sizes[distribution])
  const thor = await measureThroughput(harness, ['router', 'host'], async () => {
    await harness.startThor('router')
    const startMs = getMonotonicMs()
    await harness.waitUntilIdle()
    return { changeCount: keys.length, startMs }
  })
  await harness.assertNoDrift(keys)
  return { thor, baseline, floor }
}

async function measureWithStoreConfig(harness, sizes, storeConfig) {
  await harness.configureStore(storeConfig)
  const result = await measurePriceChanges(harness, { ...sizes, ...sizes.slowStore }, 'uniform')
  await harness.configureStore(TUNED_STORE_CONFIG)
  return result
}

/** Uniform price changes with MongoDB's default settings. */
export const measureDefaultStore = (harness, sizes) =>
  measureWithStoreConfig(harness, sizes, DEFAULT_STORE_CONFIG)

/** Uniform price changes with a MongoDB cache that holds only a fraction of the documents and indexes. */
export async function measureSmallStoreCache(harness, sizes) {
  const { dataSize, indexSize } = await harness.db.stats()
  const cacheBytes = (dataSize + indexSize) / DATA_TO_CACHE_RATIO
  const result = await measureWithStoreConfig(harness, sizes, { ...DEFAULT_STORE_CONFIG, cacheBytes })
  // Scans every document, so that the next scenario starts with a warm cache.
  for (const output of ['products', 'product_stats', 'product_index'])
    await harness.db.collection(output).findOne({ absent: true })
  return { storeMegabytes: (dataSize + indexSize) / 2 ** 20, storeOverCache: DATA_TO_CACHE_RATIO, ...result }
}

export async function measureStorewideCoupon(harness, sizes) {
  await harness.stopThor('host')
  await harness.activateCoupon(STOREWIDE_COUPON_NO, 40)
  const floor = await measureFloor(harness, 'thor', ['coupons'], createSequentialKeys(sizes.floor))
  await harness.activateCoupon(STOREWIDE_COUPON_NO, 45)
  await harness.waitUntilRouted()
  const thor = await measureThroughput(harness, ['router', 'host'], async () => {
    await harness.startThor('host')
    await harness.waitUntilIdle()
    return { changeCount: harness.productCount }
  })
  await harness.assertNoDrift(createSequentialKeys(harness.productCount))
  return { thor, floor }
}
