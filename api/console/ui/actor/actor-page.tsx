import type { ActorInspection } from '../../../../runtime/inspection/actor-inspector.ts'
import type { ConsoleMetadata } from '../../metadata.ts'
import { encodeUrl, type Serialized } from '../api-client.ts'
import { ActionButton } from '../components/action-button.tsx'
import { Badge, Notice, Panel, type Severity, Warnings } from '../components/panel.tsx'
import { Table } from '../components/table.tsx'
import {
  formatCamelCase,
  formatCount,
  formatDuration,
  formatRelativeTime,
  formatTimeOfDay,
  pluralize,
} from '../format.ts'
import { sendToHighway } from '../send-to-highway.ts'
import { usePolling } from '../use-polling.ts'
import { DocumentComparisonPanel } from './document-comparison.tsx'
import { HistoryCharts } from './history-charts.tsx'
import { LifecycleDiagram } from './lifecycle-diagram.tsx'

const SEVERITY_BY_STATE: Record<string, Severity> = {
  idle: 'success',
  rebuilt: 'success',
  failed: 'error',
  unknown: 'warning',
  waiting: 'warning',
}
const OWED_DESCRIPTIONS = {
  dead: 'It is a dead letter',
  retrying: 'It is being retried',
  waiting: 'It waits for a source',
}

export function ActorPage({
  view,
  actorKey,
  lifecycle,
}: {
  view: string
  actorKey: string
  lifecycle: ConsoleMetadata['lifecycle']
}) {
  const { data: actor, error } = usePolling<ActorInspection>(encodeUrl`ops/actors/${view}/${actorKey}`, 500)
  if (!actor) return <Notice>{error}</Notice>
  const { state, lastError, owed } = actor
  const severity = SEVERITY_BY_STATE[state] ?? 'info'
  return (
    <>
      <header class="page-title">
        <h1>
          <span class="muted">{view}</span> {actor.key}
        </h1>
        <Badge severity={severity}>{formatCamelCase(state)}</Badge>
        <div class="actions">
          <ActionButton primary action={() => sendToHighway(view, actorKey)}>
            Send to the Highway
          </ActionButton>
        </div>
      </header>
      <Warnings messages={[error, ...actor.warnings]} />
      {owed && (
        <Notice severity={lastError ? 'error' : 'warning'}>
          <strong>This document may be stale.</strong> {OWED_DESCRIPTIONS[owed]}
          {lastError ? (
            <>
              , after {pluralize(actor.attempts, 'attempt')} that began {formatRelativeTime(lastError.since)}.
              It fails at <code>{lastError.cause}</code>:<code class="subtext">{lastError.message}</code>
            </>
          ) : (
            '.'
          )}
        </Notice>
      )}
      <Panel
        title="Lifecycle"
        note={state === 'unknown' && 'The owning host did not respond, so the state is unknown'}
      >
        <LifecycleDiagram states={lifecycle} current={state} severity={severity} />
        <ActorProperties actor={actor} />
      </Panel>
      <div class="two-columns">
        <RecentRebuilds rebuilds={actor.rebuilds} />
        <HistoryCharts view={view} actorKey={actorKey} />
      </div>
      <DocumentComparisonPanel view={view} actorKey={actorKey} />
    </>
  )
}

function ActorProperties({ actor }: { actor: Serialized<ActorInspection> }) {
  const { host, partition, signals, dirty, lane, stored, nextWakeUp } = actor
  const properties = {
    Host: `${host ?? 'none'}, partition ${partition}`,
    Signals: `${formatCount(signals.received)} received, ${formatCount(signals.coalesced)} coalesced`,
    Dirty: lane ? `${dirty.join(', ')} (${lane})` : 'nothing',
    Document: stored
      ? `${stored.live ? 'live' : 'tombstone'}, written ${formatRelativeTime(stored.writtenAt)}`
      : 'none',
    'Next wake-up': nextWakeUp ? formatRelativeTime(nextWakeUp) : 'none',
  }
  return (
    <dl class="properties">
      {Object.entries(properties).map(([name, value]) => (
        <div key={name}>
          <dt class="muted">{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  )
}

function RecentRebuilds({ rebuilds }: Pick<Serialized<ActorInspection>, 'rebuilds'>) {
  return (
    <Panel title="Recent rebuilds">
      <Table
        rows={rebuilds}
        getRowKey={(rebuild) => String(rebuilds.indexOf(rebuild))}
        emptyText="No recent rebuilds."
        columns={{
          At: ({ startedAt }) => formatTimeOfDay(startedAt),
          Cause: ({ cause, reason, signals }) =>
            `${cause}${reason ? ` (${reason})` : ''}${signals > 1 ? ` ×${formatCount(signals)}` : ''}`,
          Waited: ({ waitedMs }) => formatDuration(waitedMs),
          Took: ({ tookMs }) => formatDuration(tookMs),
          Changed: ({ status, changed }) =>
            status === 'rebuilt' ? (
              changed.join(', ') || 'nothing'
            ) : (
              <Badge severity={SEVERITY_BY_STATE[status]}>{status}</Badge>
            ),
        }}
      />
    </Panel>
  )
}
