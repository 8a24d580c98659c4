import type { PendingKey } from '../../../../runtime/ports/peers.ts'
import { postJson } from '../api-client.ts'
import { ActionButton } from '../components/action-button.tsx'
import { ActorLink } from '../components/actor-link.tsx'
import { Panel, Warnings } from '../components/panel.tsx'
import { Table } from '../components/table.tsx'
import { formatDuration, pluralize } from '../format.ts'
import { sendToHighway } from '../send-to-highway.ts'
import { usePolling } from '../use-polling.ts'

const MAX_ROWS = 50

export interface LateKeyList {
  readonly late: (Omit<PendingKey, 'sinceMs'> & { readonly waitedMs: number })[]
  readonly warnings: string[]
}

export function LateKeys() {
  const { data, error } = usePolling<LateKeyList>(`ops/late?limit=${MAX_ROWS}`, 3000)
  const sendAllButton = data?.late.length ? (
    <ActionButton action={sendLateKeysToHighway}>Send all to the Highway</ActionButton>
  ) : null
  return (
    <Panel title="Late" note="Those that have waited longest" actions={sendAllButton}>
      <Warnings messages={[error, ...(data?.warnings ?? [])]} />
      <Table
        rows={data?.late}
        getRowKey={({ view, key }) => `${view}/${key}`}
        emptyText="Nothing is waiting."
        columns={{
          Key: (row) => <ActorLink actor={row} />,
          Waited: ({ waitedMs }) => formatDuration(waitedMs),
          Where: ({ where }) => (where === 'actor' ? 'in its actor' : 'in Kafka'),
          '': ({ view, key }) => <ActionButton action={() => sendToHighway(view, key)}>Highway</ActionButton>,
        }}
      />
    </Panel>
  )
}

async function sendLateKeysToHighway() {
  const { jobs } = await postJson<{ jobs: { keys: string[] }[] }>('ops/late/highway', { limit: MAX_ROWS })
  return `Sent ${pluralize(jobs.flatMap(({ keys }) => keys).length, 'key')} to the Highway.`
}
