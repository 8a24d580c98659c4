import { useState } from 'preact/hooks'
import type { DeadMessageReport } from '../../../http/operations/dead-messages.ts'
import { postJson } from '../api-client.ts'
import { ActionButton } from '../components/action-button.tsx'
import { Badge, Panel, Warnings } from '../components/panel.tsx'
import { Table } from '../components/table.tsx'
import { formatRelativeTime } from '../format.ts'
import { usePolling } from '../use-polling.ts'

const PAGE_SIZE = 20

export function DeadMessages() {
  const [from, setFrom] = useState(0)
  const { data, error } = usePolling<{ deadMessages: DeadMessageReport[]; rest: { from: number } | null }>(
    `ops/dead-messages?limit=${PAGE_SIZE}&from=${from}`,
    10_000,
  )
  const nextPage = data?.rest
  const paginationButtons = (
    <>
      {from > 0 && <ActionButton action={async () => setFrom(0)}>Oldest</ActionButton>}
      {nextPage && <ActionButton action={async () => setFrom(nextPage.from)}>Newer</ActionButton>}
    </>
  )
  return (
    <Panel
      title="Dead messages"
      note="Kafka messages that could not be read, oldest first"
      actions={paginationButtons}
    >
      <Warnings messages={[error]} />
      <Table
        rows={data?.deadMessages}
        getRowKey={({ id }) => String(id)}
        emptyText="There are no dead messages."
        columns={{
          From: ({ topic, partition, offset }) => <code>{`${topic}/${partition} at ${offset}`}</code>,
          Cause: ({ cause }) => cause,
          When: ({ at }) => formatRelativeTime(at),
          '': ({ id, replayedAt }) =>
            replayedAt ? (
              <Badge>replayed</Badge>
            ) : (
              <ActionButton action={() => replayMessage(id)}>Replay</ActionButton>
            ),
        }}
      />
    </Panel>
  )
}

async function replayMessage(id: number) {
  await postJson('ops/dead-messages/replay', { from: id, to: id })
  return 'Replay queued. A failure creates a new dead message.'
}
