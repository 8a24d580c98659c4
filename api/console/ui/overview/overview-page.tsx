import { useMemo } from 'preact/hooks'
import type { OwedList } from '../../console-queries.ts'
import type { Serialized } from '../api-client.ts'
import { ActorLink } from '../components/actor-link.tsx'
import { Chart } from '../components/chart.tsx'
import { Notice, Panel, Tile, Warnings } from '../components/panel.tsx'
import { formatCount, formatDuration, formatRelativeTime, pluralize } from '../format.ts'
import type { LateKeyList } from '../problems/late-keys.tsx'
import { usePolling } from '../use-polling.ts'
import { getFreshnessQuantileMs, getRatePerSecond, mergeTrailingIntervals } from './metrics-interval.ts'
import { type HostList, ProcessTable } from './process-table.tsx'
import { BusiestRoutes, SlowestSections } from './rankings.tsx'
import type { Timeline } from './use-timeline.ts'

const MINUTE_MS = 60_000
/** The window of each chart point. One second may contain too few changes for a p99. */
const POINT_WINDOW_MS = 5000
const LATE_THRESHOLD_MS = 5000

export function OverviewPage({ timeline, owed }: { timeline: Timeline; owed?: Serialized<OwedList> }) {
  const { snapshot, intervals } = timeline
  const hosts = usePolling<HostList>('ops/hosts', 2000).data
  const late = usePolling<LateKeyList>('ops/late?limit=1', 5000).data
  const [oldest] = late?.late ?? []
  const lastMinute = mergeTrailingIntervals(intervals, intervals.at(-1)?.toMs ?? 0, MINUTE_MS)
  const points = useMemo(
    () => intervals.map(({ toMs }) => mergeTrailingIntervals(intervals, toMs, POINT_WINDOW_MS)),
    [intervals],
  )
  const timesMs = points.map(({ toMs }) => toMs)
  const deadLetterCount = owed?.causes.reduce((sum, cause) => sum + cause.count, 0)
  const hasRetryingKeys = owed?.owed.some(({ state }) => state !== 'dead')

  return (
    <>
      {snapshot?.processes.flatMap(({ address, problems }) =>
        problems.map(({ part, message, sinceMs }) => (
          <Notice key={address + part}>
            <strong>{part}</strong> at {address}, since {formatRelativeTime(sinceMs)}: {message}
          </Notice>
        )),
      )}
      <Warnings messages={[snapshot, hosts, late].flatMap((response) => response?.warnings ?? [])} />
      <div class="tiles">
        <Tile label="Freshness, median" value={formatDuration(getFreshnessQuantileMs(lastMinute, 0.5))}>
          p99 {formatDuration(getFreshnessQuantileMs(lastMinute, 0.99))}, last minute
        </Tile>
        <Tile label="Changes a second" value={formatCount(getRatePerSecond(lastMinute, 'changes'))}>
          {formatCount(getRatePerSecond(lastMinute, 'writes'))} writes,{' '}
          {formatCount(getRatePerSecond(lastMinute, 'coalesced'))} coalesced
        </Tile>
        <Tile label="Lag" value={formatCount(hosts?.lag)}>
          records not yet committed
        </Tile>
        <Tile
          label="Oldest waiting"
          value={late && !oldest ? 'none' : formatDuration(oldest?.waitedMs)}
          severity={oldest && oldest.waitedMs > LATE_THRESHOLD_MS ? 'warning' : undefined}
        >
          {oldest ? <ActorLink actor={oldest} /> : late?.warnings.length === 0 && 'all caught up'}
        </Tile>
        <Tile
          label="Dead letters"
          value={formatCount(deadLetterCount)}
          severity={deadLetterCount ? 'error' : hasRetryingKeys ? 'warning' : undefined}
        >
          {deadLetterCount || hasRetryingKeys ? (
            <a href="#page=problems">
              {deadLetterCount ? `See ${pluralize(deadLetterCount, 'stale document')}` : 'Some keys are owed'}
            </a>
          ) : (
            owed && 'nothing is owed'
          )}
        </Tile>
      </div>
      <div class="two-columns">
        <Panel title="Freshness" note="From commit to stored document">
          <Chart
            timesMs={timesMs}
            format={formatDuration}
            series={{
              median: points.map((point) => getFreshnessQuantileMs(point, 0.5)),
              p99: points.map((point) => getFreshnessQuantileMs(point, 0.99)),
            }}
          />
        </Panel>
        <Panel title="Throughput" note="Each second, over all outputs">
          <Chart
            timesMs={timesMs}
            format={formatCount}
            series={{
              'changes in': points.map((point) => getRatePerSecond(point, 'changes')),
              'writes out': points.map((point) => getRatePerSecond(point, 'writes')),
            }}
          />
        </Panel>
        <SlowestSections interval={lastMinute} />
        <BusiestRoutes interval={lastMinute} />
      </div>
      <ProcessTable snapshot={snapshot} hosts={hosts} />
    </>
  )
}
