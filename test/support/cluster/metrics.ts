/**
 * Scrapes `/metrics`. The returned function sums the series of `metricName` that have all of `labels`, or
 * returns undefined if none does. Its `text` property is the raw response.
 */
export async function scrapeMetrics(node) {
  const { text } = await node.get('/metrics')
  const samples = [...text.matchAll(/^(\w+)(\{.*\})? (\S+)$/gm)].map(([, name, labelText = '', value]) => ({
    name,
    labelText,
    value: Number(value),
  }))
  const sumMetric = (metricName, labels = {}) => {
    const labelPairs = Object.entries(labels).map(([label, value]) => `${label}="${value}"`)
    const matches = samples.filter(
      ({ name, labelText }) => name === metricName && labelPairs.every((pair) => labelText.includes(pair)),
    )
    return matches.length > 0 ? matches.reduce((total, { value }) => total + value, 0) : undefined
  }
  return Object.assign(sumMetric, { text })
}
