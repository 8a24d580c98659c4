import { SUSTAINED_CHANGES_PER_SECOND } from './latency.ts'

const getRateRatio = (result, reference) => result && result.thor.perSecond / result[reference].perSecond
const checkAtLeast = (target, value) => ({ value, target: `≥ ${target}`, met: value >= target })
const checkAtMost = (target, value) => ({ value, target: `≤ ${target}`, met: value <= target })

/** The four headline ratios. A ratio is undefined or NaN if one of its scenarios was not run. */
export const computeRatios = ({ uniform, skewed, firstLoad, coupon, reads }) => ({
  uniform: getRateRatio(uniform, 'baseline'),
  skewed: getRateRatio(skewed, 'baseline'),
  floor: Math.min(...[uniform, firstLoad, coupon].map((result) => getRateRatio(result, 'floor'))),
  reads: getRateRatio(reads, 'baseline'),
})

/** Returns each measured value with its target, by label. */
export function compareWithTargets(results) {
  const { reads, lightLoad, backlog, duringFanOut, duringBackfill, defaultStore } = results
  const sustainedLoad = results.billionADay
  const ratios = computeRatios(results)
  const hostMegabytes = backlog?.map((result) => result.hostMegabytes)
  const comparisons = {
    'uniform, rate / baseline': checkAtLeast(5, ratios.uniform),
    'uniform on untuned MongoDB, rate / baseline': checkAtLeast(5, getRateRatio(defaultStore, 'baseline')),
    'skewed, rate / baseline': checkAtLeast(20, ratios.skewed),
    'lowest rate / floor': checkAtLeast(0.7, ratios.floor),
    'reads, rate / baseline': checkAtLeast(5, ratios.reads),
    'reads without writes, rate / baseline': checkAtLeast(5, getRateRatio(reads?.noWrites, 'baseline')),
    'mean read latency, % of uncached': checkAtMost(
      2,
      reads && (100 * reads.thor.meanMs) / reads.uncached.meanMs,
    ),
    'light load, p50 / baseline': checkAtMost(1.25, lightLoad && lightLoad.thor.p50 / lightLoad.baseline.p50),
    'Highway under a backlog, p99 ms': checkAtMost(100, backlog?.[0].highway.p99),
    'live change during a fan-out, p99 ms': checkAtMost(250, duringFanOut?.p99),
    'live change during a backfill, p99 ms': checkAtMost(250, duringBackfill?.p99),
    'host memory under a backlog, MB': checkAtMost(400, backlog && Math.max(...hostMegabytes)),
    'host memory, largest backlog / smallest': checkAtMost(
      1.1,
      backlog?.[1] && hostMegabytes.at(-1) / hostMegabytes[0],
    ),
    'sustained load, actual rate / requested': checkAtLeast(
      0.98,
      sustainedLoad?.perSecond / SUSTAINED_CHANGES_PER_SECOND,
    ),
    'sustained load, late p50 / early p50': checkAtMost(
      1.25,
      sustainedLoad && sustainedLoad.lastQuarter.p50 / sustainedLoad.secondQuarter.p50,
    ),
  }
  return Object.fromEntries(Object.entries(comparisons).filter(([, { value }]) => Number.isFinite(value)))
}
