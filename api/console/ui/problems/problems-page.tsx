import type { OwedList } from '../../console-queries.ts'
import { encodeUrl, postJson, type Serialized } from '../api-client.ts'
import { ActionButton } from '../components/action-button.tsx'
import { ActorLink } from '../components/actor-link.tsx'
import { Notice, Panel } from '../components/panel.tsx'
import { Table } from '../components/table.tsx'
import { formatCount, formatRelativeTime, pluralize } from '../format.ts'
import { sendToHighway } from '../send-to-highway.ts'
import type { PollingState } from '../use-polling.ts'
import { BackgroundAudits } from './background-audits.tsx'
import { DeadMessages } from './dead-messages.tsx'
import { LateKeys } from './late-keys.tsx'

export function ProblemsPage({ owed: { data, error } }: { owed: PollingState<Serialized<OwedList>> }) {
  const deadLetters = data?.owed.filter(({ state }) => state === 'dead')
  const deadLetterCount = data?.causes.reduce((sum, cause) => sum + cause.count, 0) ?? 0
  const replayButtons = data?.causes.map(({ view, cause, count }) => (
    <ActionButton key={view + cause} action={() => replayDeadLetters(view, cause)}>
      Replay {pluralize(count, view)} · <code>{cause}</code>
    </ActionButton>
  ))
  const note =
    deadLetters && deadLetterCount > deadLetters.length
      ? `${deadLetters.length} of ${formatCount(deadLetterCount)}`
      : 'Retries exhausted'
  return (
    <>
      <Notice>{error}</Notice>
      <Panel title="Dead letters" note={note} actions={replayButtons}>
        <OwedKeyTable rows={deadLetters} emptyText="There are no dead letters." />
      </Panel>
      <Panel title="Owed" note="Being retried, or waiting for a source">
        <OwedKeyTable
          rows={data?.owed.filter(({ state }) => state !== 'dead')}
          emptyText="Nothing is being retried."
        />
      </Panel>
      <LateKeys />
      <DeadMessages />
      <BackgroundAudits />
    </>
  )
}

function OwedKeyTable({ rows, emptyText }: { rows?: Serialized<OwedList>['owed']; emptyText: string }) {
  return (
    <Table
      rows={rows}
      getRowKey={({ view, key }) => `${view}/${key}`}
      emptyText={emptyText}
      columns={{
        Key: (row) => <ActorLink actor={row} />,
        Cause: ({ failure, source }) => <code>{failure?.cause ?? source}</code>,
        Error: ({ failure, source }) =>
          failure?.message ?? (source ? 'The source is down.' : 'A rebuild is due.'),
        Retries: ({ failure }) => formatCount(failure?.retries),
        Since: ({ failure }) => formatRelativeTime(failure?.since),
        '': ({ view, key }) => <ActionButton action={() => sendToHighway(view, key)}>Highway</ActionButton>,
      }}
    />
  )
}

async function replayDeadLetters(view: string, cause: string) {
  await postJson(encodeUrl`ops/dead-letters/${view}/replay`, { cause })
  return `Started a sweep of the dead letters of ${cause}.`
}
