import type { KeyHistories } from '../../console-queries.ts'
import { encodeUrl, type Serialized } from '../api-client.ts'
import { Chart } from '../components/chart.tsx'
import { Notice, Panel } from '../components/panel.tsx'
import { flattenDocument } from '../flatten-document.ts'
import { formatCount, pluralize } from '../format.ts'
import { usePolling } from '../use-polling.ts'

export function HistoryCharts({ view, actorKey }: { view: string; actorKey: string }) {
  const { data, error } = usePolling<KeyHistories>(encodeUrl`ops/console/history/${view}/${actorKey}`, 2000)
  return (
    <>
      <Notice>{error}</Notice>
      {data?.map((history) => (
        <OutputHistoryChart key={history.output} {...history} />
      ))}
    </>
  )
}

/** Charts the output's `lowest` field or, if it has none, its first numeric field. */
function OutputHistoryChart({ output, lowest, entries }: Serialized<KeyHistories>[number]) {
  const flattenedEntries = entries.map(({ values }) => new Map(flattenDocument(values)))
  const chartedPath =
    lowest ??
    flattenedEntries.flatMap((fields) => [...fields]).find(([, value]) => typeof value === 'number')?.[0]
  // Decimals are serialized as strings. An entry has no value if the key was not live.
  const values = flattenedEntries
    .map((fields) => Number(fields.get(chartedPath ?? '') ?? Number.NaN))
    .map((value) => (Number.isFinite(value) ? value : null))
  const timesMs = entries.map(({ at }) => Date.parse(at))
  return (
    <Panel
      title={`History of ${chartedPath ?? output}`}
      note={entries.length > 0 && `The last ${pluralize(entries.length, 'change')}`}
    >
      {chartedPath && entries.length > 0 ? (
        <Chart
          key={chartedPath}
          stepped
          format={formatCount}
          timesMs={[...timesMs, Math.max(Date.now(), ...timesMs)]}
          series={{ [chartedPath]: [...values, values.at(-1) ?? null] }}
        />
      ) : (
        <p class="empty-state">No number has been recorded.</p>
      )}
    </Panel>
  )
}
