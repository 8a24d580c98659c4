import { getMonotonicMs } from '../clock.ts'
import { computePercentiles } from '../percentiles.ts'

/** For waits whose duration is the measurement. */
export const FAST_POLLING = { timeoutMs: 120_000, intervalMs: 20 }

export async function measureMs(action) {
  const startMs = getMonotonicMs()
  await action()
  return getMonotonicMs() - startMs
}

export async function measureMedian(sampleCount, measureSample) {
  const samples = []
  while (samples.length < sampleCount) samples.push(await measureSample())
  return computePercentiles(samples).p50
}
