import { Badge, Panel } from '../components/panel.tsx'
import { formatCount, formatDuration, pluralize } from '../format.ts'
import { getRatePerSecond, type MetricsInterval } from './metrics-interval.ts'

const MAX_ENTRIES = 5

interface RankingEntry {
  /** `<view> <section>` or `<view> <route>`. */
  readonly name: string
  readonly value: number
  readonly errorCount?: number
}

export function SlowestSections({ interval: { counts } }: { interval: MetricsInterval }) {
  const entries = Object.entries(counts.sectionBatches ?? {}).map(([name, batchCount]) => ({
    name,
    value: batchCount && ((counts.sectionSeconds?.[name] ?? 0) * 1000) / batchCount,
    errorCount: counts.sectionErrors?.[name],
  }))
  return (
    <Panel title="Slowest sections" note="Mean for a batch, last minute">
      <Ranking entries={entries} format={formatDuration} emptyText="No section was read." />
    </Panel>
  )
}

export function BusiestRoutes({ interval }: { interval: MetricsInterval }) {
  const names = Object.keys(interval.counts.routes ?? {})
  const entries = names.map((name) => ({ name, value: getRatePerSecond(interval, 'routes', name) ?? 0 }))
  return (
    <Panel title="Busiest routes" note="Signals, last minute">
      <Ranking
        entries={entries}
        format={(value) => `${formatCount(value)}/s`}
        emptyText="No change was routed."
      />
    </Panel>
  )
}

function Ranking({
  entries,
  format,
  emptyText,
}: {
  entries: RankingEntry[]
  format(value: number): string
  emptyText: string
}) {
  const topEntries = entries
    .filter(({ value, errorCount }) => value > 0 || errorCount)
    .sort((a, b) => b.value - a.value)
    .slice(0, MAX_ENTRIES)
  if (topEntries.length === 0) return <p class="empty-state">{emptyText}</p>
  return (
    <ol class="ranking">
      {topEntries.map(({ name, value, errorCount }) => {
        const [view, ...nameParts] = name.split(' ')
        return (
          <li key={name}>
            <span title={name}>
              <span class="muted">{view}</span> {nameParts.join(' ')}{' '}
              {errorCount ? <Badge severity="error">{pluralize(errorCount, 'error')}</Badge> : null}
            </span>
            <progress value={value} max={topEntries[0]?.value} />
            <span>{format(value)}</span>
          </li>
        )
      })}
    </ol>
  )
}
