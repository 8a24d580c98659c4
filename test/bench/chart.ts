const COLORS = { thor: '#2a78d6', baseline: '#8a8f98', floor: '#c7cbd1' }
const TITLES = {
  uniform: 'Price changes per second, uniform keys',
  skewed: 'Price changes per second, 90% on 1,000 products',
  firstLoad: 'Products per second, initial load',
  coupon: 'Products per second, fan-out to every product',
  reads: 'Requests per second, 20 cards each',
}
const WIDTH = 640
const BAR_X = 80
const MAX_BAR_WIDTH = 480
const LINE_HEIGHT = 22

/** Renders the throughput results as an SVG bar chart. Each scenario has its own scale. */
export function renderChart(results) {
  const elements = []
  let y = 6
  for (const [scenario, title] of Object.entries(TITLES)) {
    const result = results[scenario]
    if (!result) continue
    const implementations = Object.keys(COLORS).filter((name) => result[name])
    const maxPerSecond = Math.max(...implementations.map((name) => result[name].perSecond))
    y += LINE_HEIGHT
    elements.push(`<text x="12" y="${y}" font-weight="600">${title}</text>`)
    for (const name of implementations) {
      const { perSecond } = result[name]
      const barWidth = Math.round((MAX_BAR_WIDTH * perSecond) / maxPerSecond)
      y += LINE_HEIGHT
      elements.push(
        `<text x="12" y="${y}">${name === 'thor' ? 'Thor' : name}</text>`,
        `<rect x="${BAR_X}" y="${y - 13}" width="${barWidth}" height="16" rx="2" fill="${COLORS[name]}"/>`,
        `<text x="${BAR_X + barWidth + 6}" y="${y}">${Number(perSecond.toPrecision(3)).toLocaleString('en')}</text>`,
      )
    }
    y += LINE_HEIGHT / 2
  }
  const attributes = `xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + 8}" font-family="sans-serif" font-size="13"`
  return `<svg ${attributes}>\n<title>Thor's benchmark</title>\n<rect width="100%" height="100%" fill="white"/>\n${elements.join('\n')}\n</svg>\n`
}
