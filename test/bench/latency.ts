import { setTimeout as sleep } from 'node:timers/promises'
import pLimit from 'p-limit'
import { DirtySet } from '../../actors/routing/dirty-set.ts'
import shop from '../../actors/shop/index.ts'
import { compileViews } from '../../actors/view/config.ts'
import { getSectionSet } from '../../actors/view/view.ts'
import { waitUntil } from '../../deploy/local/wait-until.ts'
import { encodeSignals } from '../../runtime/messaging/signal-codec.ts'
import { getMonotonicMs } from './clock.ts'
import { PARTIAL_COUPON_NO, PARTITION_COUNT, SLOW_POLLING } from './harness.ts'
import { computePercentiles } from './percentiles.ts'
import { getPeakMegabytes, startCpuMeter } from './resource-usage.ts'
import {
  generateStatements,
  KEY_DISTRIBUTIONS,
  raisePrices,
  runAtFixedRate,
  sampleDistinctKeys,
} from './workload.ts'

const PROBES_PER_SECOND = 50
const WARM_UP_PROBE_COUNT = 4 * PROBES_PER_SECOND
/** One billion changes per day. */
export const SUSTAINED_CHANGES_PER_SECOND = 11_600
const STATEMENTS_PER_SECOND = 100
/** Each writer has its own rows. Statements that shared hot rows would wait for locks and miss the rate. */
const WRITER_COUNT = 5

let lastPrice = 1_000_000

/** Returns up to `count` keys of live products. */
async function selectProbeKeys(harness, count, excludedKeys = new Set()) {
  const sampleKey = KEY_DISTRIBUTIONS.uniform(harness.productCount)
  const candidates = sampleDistinctKeys(sampleKey, 2 * count).filter((key) => !excludedKeys.has(key))
  const cursor = harness.db
    .collection('products')
    .find({ _id: { $in: candidates.map(BigInt) }, '_thor.live': true })
  const liveKeys = new Set((await cursor.project({ _id: 1 }).toArray()).map(({ _id }) => String(_id)))
  return candidates.filter((key) => liveKeys.has(key)).slice(0, count)
}

/** Changes prices at a fixed rate. Returns each latency, from the change's due time until its card is stored. */
async function measureProbeLatencies(harness, processName, keys) {
  const process = harness.processes[processName]
  const prices = new Map(keys.map((key) => [key, ++lastPrice]))
  await process.call('resetMeter', prices)
  const dueTimesMs = await runAtFixedRate(PROBES_PER_SECOND, keys.length, (index) =>
    harness.sql('update product_price set sale_price = $2 where product_no = $1', [
      keys[index],
      prices.get(keys[index]),
    ]),
  )
  const areAllStored = async () => (await process.call('readMeter')).pendingPriceCount === 0
  await waitUntil(areAllStored, { ...SLOW_POLLING, timeoutMs: 120_000 })
  const { storedAtMs } = await process.call('readMeter')
  return keys.map((key, index) => storedAtMs.get(key) - dueTimesMs[index])
}

/** Thor and the baseline both consume from Thor's router, which at this rate sends one signal per message. */
export async function measureLightLoad(harness, { seconds }) {
  const measureProcess = async (name) => {
    await measureProbeLatencies(harness, name, await selectProbeKeys(harness, WARM_UP_PROBE_COUNT))
    const keys = await selectProbeKeys(harness, seconds * PROBES_PER_SECOND)
    return { keys, latency: computePercentiles(await measureProbeLatencies(harness, name, keys)) }
  }
  await harness.stopThor('host')
  await harness.processes.baseline.call('start', {
    topic: 'thor.signals',
    concurrency: 24,
    fromBeginning: false,
  })
  await sleep(1000)
  const baseline = await measureProcess('baseline')
  await harness.processes.baseline.call('stop')
  await harness.startThor('host')
  await harness.waitUntilIdle()
  const thor = await measureProcess('host')
  await harness.assertNoDrift(thor.keys)
  return { thor: thor.latency, baseline: baseline.latency }
}

/** Includes only the changes that were made while the sweep was running. */
async function measureDuringSweep(harness, { seconds }, startSweep) {
  const { productCount, isSweepRunning } = harness
  const keys = await selectProbeKeys(harness, seconds * PROBES_PER_SECOND)
  await startSweep()
  await waitUntil(isSweepRunning, SLOW_POLLING)
  const startMs = getMonotonicMs()
  const sweepEndMs = waitUntil(async () => !(await isSweepRunning()), SLOW_POLLING).then(getMonotonicMs)
  const latencies = await measureProbeLatencies(harness, 'host', keys)
  const sweepSeconds = ((await sweepEndMs) - startMs) / 1000
  await harness.waitUntilIdle()
  const sampledKeys = sampleDistinctKeys(KEY_DISTRIBUTIONS.uniform(productCount), productCount / 50)
  await harness.assertNoDrift([...keys, ...sampledKeys])
  const latenciesDuringSweep = latencies.slice(0, Math.ceil(sweepSeconds * PROBES_PER_SECOND))
  const sweptCount = productCount / 5
  return {
    products: sweptCount,
    sweptPerSecond: sweptCount / sweepSeconds,
    ...computePercentiles(latenciesDuringSweep),
  }
}

export const measureDuringFanOut = (harness, sizes) =>
  measureDuringSweep(harness, sizes, () => harness.activateCoupon(PARTIAL_COUPON_NO, 30))

export const measureDuringBackfill = (harness, sizes) =>
  measureDuringSweep(harness, sizes, () =>
    harness.callOpsApi('sweeps', { view: 'product', to: harness.productCount / 5 }),
  )

/** Lag is growing if the last quarter of the probes is slower than the second. The load outlasts the probes. */
export async function measureSustainedLoad(harness, { seconds }) {
  const loadSeconds = 3 * seconds
  const changeCount = loadSeconds * SUSTAINED_CHANGES_PER_SECOND
  const keysPerStatement = SUSTAINED_CHANGES_PER_SECOND / STATEMENTS_PER_SECOND
  const statements = generateStatements(
    KEY_DISTRIBUTIONS.skewed(harness.productCount),
    WRITER_COUNT,
    keysPerStatement,
  )
    .take(loadSeconds * STATEMENTS_PER_SECOND)
    .toArray()
  const changedKeys = new Set(statements.flatMap(({ keys }) => keys))
  const writers = Array.from({ length: WRITER_COUNT }, () => pLimit(1))
  const commitLatencies = []
  async function executeStatement(index, dueMs) {
    const { writerIndex, keys } = statements[index]
    await writers[writerIndex](() => raisePrices(harness.sql, keys))
    commitLatencies.push(getMonotonicMs() - dueMs)
  }
  const probeKeys = await selectProbeKeys(harness, 2 * seconds * PROBES_PER_SECOND, changedKeys)
  const { router, host } = harness.processes
  const readCpuMeter = startCpuMeter({ router, host, ...harness.servers })
  const startMs = getMonotonicMs()
  const [latencies, loadEndMs] = await Promise.all([
    measureProbeLatencies(harness, 'host', probeKeys),
    runAtFixedRate(STATEMENTS_PER_SECOND, statements.length, executeStatement).then(getMonotonicMs),
  ])
  const cpuMicroseconds = readCpuMeter(changeCount)
  await harness.waitUntilIdle()
  await harness.assertNoDrift([...changedKeys, ...probeKeys])
  const quarterLength = Math.floor(latencies.length / 4)
  return {
    perSecond: (changeCount * 1000) / (loadEndMs - startMs),
    dueToCommit: computePercentiles(commitLatencies),
    secondQuarter: computePercentiles(latencies.slice(quarterLength, 2 * quarterLength)),
    lastQuarter: computePercentiles(latencies.slice(-quarterLength)),
    cpuMicroseconds,
  }
}

/** Does not drain the backlog, so it must be the last scenario. */
export async function measureHighwayUnderBacklog(harness, { seconds, backlogs }) {
  const view = compileViews(shop).find(({ name }) => name === 'product')
  const sampleKey = KEY_DISTRIBUTIONS.uniform(harness.productCount)
  const rebuildThroughHighway = async (key) => {
    const { state } = await harness.callOpsApi('highway', { view: 'product', keys: [key], wait: true })
    if (state !== 'done')
      throw new Error(`The Highway job for key ${key} has state "${state}"; expected "done".`)
  }
  const results = []
  let publishedCount = 0
  // Without the router, only the Highway can bring the probes' changes to the store.
  await harness.stopThor('router')
  for (const signalCount of backlogs) {
    await harness.stopThor('host')
    while (publishedCount < signalCount) {
      const dirtySet = new DirtySet(view)
      for (const key of sampleDistinctKeys(sampleKey, 10_000))
        dirtySet.addKey(key, getSectionSet(view, ['basePrice']))
      await harness.broker.publish('thor.signals', encodeSignals(dirtySet, Date.now(), PARTITION_COUNT))
      publishedCount += dirtySet.keys.size
    }
    await harness.forkProcess('host', 'thor')
    await harness.startThor('host')
    // Memory peaks at full throughput, so run without Highway requests first: they throttle the backlog.
    await sleep(2000 * seconds)
    await runAtFixedRate(PROBES_PER_SECOND, WARM_UP_PROBE_COUNT, () => rebuildThroughHighway(sampleKey()))

    const keys = sampleDistinctKeys(sampleKey, seconds * PROBES_PER_SECOND)
    await harness.sql("update product set name = name || '!' where product_no = any($1)", [keys])
    const latencies = []
    await runAtFixedRate(PROBES_PER_SECOND, keys.length, (index, dueMs) =>
      rebuildThroughHighway(keys[index]).then(() => latencies.push(getMonotonicMs() - dueMs)),
    )
    if ((await harness.callOpsApi('hosts')).lag === 0)
      throw new Error(`The backlog of ${signalCount} signals was drained before the measurement ended.`)
    await harness.assertNoDrift(keys)
    results.push({
      signals: signalCount,
      highway: computePercentiles(latencies),
      hostMegabytes: getPeakMegabytes(harness.processes.host),
    })
  }
  return results
}
