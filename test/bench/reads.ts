import { scrapeMetrics } from '../support/cluster/metrics.ts'
import { createHttpLoad } from './http-load.ts'
import { startCpuMeter } from './resource-usage.ts'
import { KEY_DISTRIBUTIONS, raisePrices, runAtFixedRate, sampleDistinctKeys } from './workload.ts'

const KEYS_PER_REQUEST = 20
/** Large enough that a page's cold keys have left Thor's local cache before the page is requested again. */
const PAGE_COUNT = 50_000
const WRITES_PER_SECOND = 100
const WARM_UP_SECONDS = 3
/** The values of the label `from` of `thor_reads_total`. */
const READ_TIERS = ['process', 'cache', 'store']

/** Each implementation serves the same pages at the same concurrency, under the same write load. */
export async function measureReads(harness, { seconds }) {
  const sampleKey = KEY_DISTRIBUTIONS.skewed(harness.productCount)
  const pages = Array.from({ length: PAGE_COUNT }, () => sampleDistinctKeys(sampleKey, KEYS_PER_REQUEST))
  const keys = [...new Set(pages.flat())]
  const thorUrl = harness.urls.api
  await harness.forkProcess('readers', 'read-baseline')
  const { readers, router, host } = harness.processes
  await readers.call('fillCache', thorUrl, keys)
  const baselineUrl = await readers.call('start')
  const thorClient = { get: async (path) => ({ text: await (await fetch(thorUrl + path)).text() }) }
  const writtenKeys = []
  const changePrice = () => {
    const key = sampleKey()
    writtenKeys.push(key)
    return raisePrices(harness.sql, [key])
  }

  async function measureRoute(processName, url, path, writesPerSecond) {
    const paths = pages.map((page) => `${path}?keys=${page}`)
    const runReadLoad = await createHttpLoad(harness.directory, url, paths)
    const runMixedLoad = (durationSeconds) =>
      Promise.all([
        runReadLoad(durationSeconds),
        runAtFixedRate(writesPerSecond, durationSeconds * writesPerSecond, changePrice),
      ])
    await runMixedLoad(WARM_UP_SECONDS)
    const getMetricBefore = await scrapeMetrics(thorClient)
    const readCpuMeter = startCpuMeter({
      [processName]: harness.processes[processName],
      router,
      host,
      ...harness.servers,
    })
    const [{ count: requestCount, ...result }] = await runMixedLoad(seconds)
    const cpuMicroseconds = readCpuMeter(requestCount)
    const getMetricAfter = await scrapeMetrics(thorClient)
    const countReads = (from) =>
      getMetricAfter('thor_reads_total', { from }) - getMetricBefore('thor_reads_total', { from })
    const readsByTier = Object.fromEntries(READ_TIERS.map((tier) => [tier, countReads(tier)]))
    return { ...result, cpuMicroseconds, from: processName === 'api' ? readsByTier : undefined }
  }

  const results = {
    thor: await measureRoute('api', thorUrl, '/v1/products', WRITES_PER_SECOND),
    baseline: await measureRoute('readers', baselineUrl, '/cached', WRITES_PER_SECOND),
    uncached: await measureRoute('readers', baselineUrl, '/uncached', WRITES_PER_SECOND),
  }
  await harness.waitUntilIdle()
  // This also warms Thor's cache, whose entries have expired by now. The baseline's never expire.
  await readers.call('fillCache', thorUrl, keys)
  results.noWrites = {
    thor: await measureRoute('api', thorUrl, '/v1/products', 0),
    baseline: await measureRoute('readers', baselineUrl, '/cached', 0),
  }
  await readers.stop()
  await harness.assertNoDrift(writtenKeys)
  return results
}
