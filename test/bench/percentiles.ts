export function computePercentiles(samples) {
  const sorted = samples.toSorted((a, b) => a - b)
  const getQuantile = (fraction) => sorted[Math.min(sorted.length - 1, Math.floor(fraction * sorted.length))]
  return {
    p50: getQuantile(0.5),
    p90: getQuantile(0.9),
    p99: getQuantile(0.99),
    max: getQuantile(1),
    samples: sorted.length,
  }
}
