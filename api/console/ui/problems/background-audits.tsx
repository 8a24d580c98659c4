import type { BackgroundAuditStatus } from '../../../../runtime/audit/background-audit-repository.ts'
import type { Serialized } from '../api-client.ts'
import { ActorLink } from '../components/actor-link.tsx'
import { Panel, Warnings } from '../components/panel.tsx'
import { Table } from '../components/table.tsx'
import { formatCount, formatRelativeTime, pluralize } from '../format.ts'
import { usePolling } from '../use-polling.ts'

type Status = Serialized<BackgroundAuditStatus>

export function BackgroundAudits() {
  const { data, error } = usePolling<{ audits: Status[] }>('ops/audits', 3000)
  const postponements = data?.audits.map(({ view, postponedReason }) =>
    postponedReason ? `The audit of ${view} is postponed. ${postponedReason}` : undefined,
  )
  return (
    <Panel title="Background audit" note="Compares stored documents with fresh builds, and repairs them">
      <Warnings messages={[error, ...(postponements ?? [])]} />
      <Table
        rows={data?.audits}
        getRowKey={({ view }) => view}
        emptyText="There are no views."
        columns={{
          View: ({ view }) => view,
          'Current pass': ({ pass }) =>
            pass && `${formatCount(pass.done)} of about ${pluralize(pass.total, 'key')}`,
          'All keys checked since': ({ lastPass }) => formatRelativeTime(lastPass?.startedAt),
          'Keys repaired': ({ repairedCount }) => formatCount(repairedCount),
          'Last finding': (status) => <LastFinding {...status} />,
        }}
      />
    </Panel>
  )
}

function LastFinding({ view, lastDrift }: Status) {
  if (!lastDrift) return <>none</>
  const { at, isRepaired, finding } = lastDrift
  return (
    <>
      <ActorLink actor={{ view, key: finding.key }} /> {finding.kind}{' '}
      <code>{finding.fields.map(({ path }) => path).join(', ')}</code> {formatRelativeTime(at)},{' '}
      {isRepaired ? 'repaired' : <strong>not repaired: too many keys would be removed</strong>}
    </>
  )
}
