import type { BacklogInspector } from '../../../../runtime/inspection/backlog-inspector.ts'
import type { ClusterMetrics } from '../../../../runtime/inspection/metrics-inspector.ts'
import { Badge, Notice, Panel } from '../components/panel.tsx'
import { Table } from '../components/table.tsx'
import { formatCount } from '../format.ts'

export type HostList = Awaited<ReturnType<BacklogInspector['listHosts']>>

export function ProcessTable({ snapshot, hosts }: { snapshot?: ClusterMetrics; hosts?: HostList }) {
  const respondingProcesses = new Map(snapshot?.processes.map((process) => [process.id, process]))
  const hostsById = new Map(hosts?.hosts.map((host) => [host.id, host]))
  // An unresponsive host still owns its partitions.
  const rows = [
    ...respondingProcesses.values(),
    ...[...hostsById.values()].filter(({ id }) => !respondingProcesses.has(id)),
  ]
  return (
    <Panel title="Hosts and other processes">
      <Notice>
        {hosts?.unowned.length ? `No host owns the partitions ${hosts.unowned.join(', ')}.` : ''}
      </Notice>
      <Table
        rows={snapshot && rows.sort((a, b) => a.address.localeCompare(b.address))}
        getRowKey={({ id }) => id}
        emptyText="No process responded."
        columns={{
          Address: ({ address }) => <code>{address}</code>,
          Roles: ({ roles }) => roles.join(', '),
          Partitions: ({ id }) => (
            <div class="partitions">
              {hostsById.get(id)?.partitions.map((partition) => (
                <span key={partition}>{partition}</span>
              ))}
            </div>
          ),
          Lag: ({ id }) => formatCount(hostsById.get(id)?.lag),
          Health: ({ id }) => {
            const problems = respondingProcesses.get(id)?.problems
            if (!problems) return <Badge severity="warning">unreachable</Badge>
            return problems.length > 0 ? (
              <Badge severity="error">failing</Badge>
            ) : (
              <Badge severity="success">ok</Badge>
            )
          },
        }}
      />
    </Panel>
  )
}
