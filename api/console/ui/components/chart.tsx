import { useEffect, useRef } from 'preact/hooks'
import uPlot from 'uplot'
import { formatTimeOfDay } from '../format.ts'

const HEIGHT_PX = 210
const FONT = '11px system-ui, sans-serif'
const SERIES_COLORS = ['--accent', '--accent-secondary']
const DAY_SECONDS = 86_400
const TIME_TICK_STEPS_SECONDS = [
  ...[1, 2, 5, 10, 15, 30, 60, 300, 900, 3600, 7200],
  ...[1, 7, 30, 365].map((days) => days * DAY_SECONDS),
]

interface ChartProps {
  timesMs: readonly number[]
  /** Values by series label. The labels must not change between renders. */
  series: Record<string, (number | null)[]>
  format(value: number | null): string
  /** Draws a step chart, whose y axis need not start at zero. */
  stepped?: boolean
}

/** The color is resolved on every draw, because a canvas does not follow CSS variables. */
const createColorGetter =
  (cssVariable = '', alpha = '') =>
  () =>
    getComputedStyle(document.body).getPropertyValue(cssVariable) + alpha

export function Chart(props: ChartProps) {
  const containerRef = useRef<HTMLDivElement>(null)
  const plotRef = useRef<uPlot>(null)

  useEffect(() => {
    const element = containerRef.current as HTMLDivElement
    const plot = new uPlot(
      { ...createPlotOptions(props), width: element.clientWidth, height: HEIGHT_PX },
      [[]],
      element,
    )
    plotRef.current = plot
    const resizeObserver = new ResizeObserver(() =>
      plot.setSize({ width: element.clientWidth, height: HEIGHT_PX }),
    )
    resizeObserver.observe(element)
    return () => {
      resizeObserver.disconnect()
      plot.destroy()
    }
  }, [])
  useEffect(() =>
    plotRef.current?.setData([props.timesMs.map((timeMs) => timeMs / 1000), ...Object.values(props.series)]),
  )

  return <div class="chart" ref={containerRef} />
}

function createPlotOptions({ series, format, stepped }: ChartProps): Omit<uPlot.Options, 'width' | 'height'> {
  const axisDefaults = { font: FONT, stroke: createColorGetter('--muted'), ticks: { show: false } }
  const formatTick = (seconds: number, step: number) =>
    step < DAY_SECONDS / 8
      ? formatTimeOfDay(seconds * 1000)
      : new Date(seconds * 1000).toLocaleDateString('en-GB')
  return {
    padding: [12, 24, 0, 0],
    legend: { markers: { width: 0, fill: (_, index) => `var(${SERIES_COLORS[index - 1]})` } },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { y: stepped ? {} : { range: (_, __, max) => [0, (max || 1) * 1.15] } },
    axes: [
      {
        ...axisDefaults,
        size: 28,
        space: 90,
        incrs: TIME_TICK_STEPS_SECONDS,
        grid: { show: false },
        values: (_, ticks, __, ___, step) => ticks.map((seconds) => formatTick(seconds, step)),
      },
      {
        ...axisDefaults,
        size: 64,
        grid: { stroke: createColorGetter('--border'), width: 1 },
        values: (_, ticks) => ticks.map(format),
      },
    ],
    series: [
      { label: 'time', value: (_, seconds) => (seconds ? formatTimeOfDay(seconds * 1000) : '') },
      ...Object.keys(series).map(
        (label, index): uPlot.Series => ({
          label,
          width: 2,
          stroke: createColorGetter(SERIES_COLORS[index]),
          fill: createColorGetter(SERIES_COLORS[index], '1a'),
          points: { show: false },
          value: (_, value) => (value === null ? '' : format(value)),
          ...(stepped && { paths: uPlot.paths.stepped?.({ align: 1 }) }),
        }),
      ),
    ],
  }
}
