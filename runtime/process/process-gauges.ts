import { LANES, type Lane } from '../../actors/lifecycle/mailbox.ts'
import type { ActorSystem } from '../actor-system/actor-system.ts'
import { ROLES } from '../base/roles.ts'
import { createSampledMetrics, type MetricSample } from '../observability/sampled-metrics.ts'
import type { Services } from './services.ts'

type Dependencies = Pick<
  Services,
  | 'env'
  | 'views'
  | 'roles'
  | 'health'
  | 'metrics'
  | 'membership'
  | 'actorSystems'
  | 'groupConsumer'
  | 'router'
>

/** Gauges of this process's own state. None of them queries a server. */
export function registerProcessGauges(dependencies: Dependencies): void {
  const { env, views, roles, health, metrics, membership, actorSystems, groupConsumer, router } = dependencies
  const { addGauge, addCounter } = createSampledMetrics(metrics.registry)
  const systems = [...actorSystems.values()]
  const getAgeSeconds = (sinceMs: number) => Math.max(0, env.now() - sinceMs) / 1000

  addGauge('role', 'Whether this process has the role.', ['role'], () =>
    ROLES.map((role) => [role, Number(roles.includes(role))]),
  )
  addGauge('definition', 'The definition of each view in this process.', ['view', 'definition'], () =>
    views.map(({ name, definitionId }) => [name, definitionId, 1]),
  )
  addGauge('failing_seconds', 'How long a part has been failing and retrying.', ['part'], () =>
    health.getFailures().map(({ part, sinceMs }) => [part, getAgeSeconds(sinceMs)]),
  )
  addGauge(
    'stalled_seconds',
    'How long a stalled part has reported neither progress nor an error.',
    ['part'],
    () => health.getStalls().map(({ part, sinceMs }) => [part, getAgeSeconds(sinceMs)]),
  )
  addGauge('live_actors', 'Keys with unfinished work.', ['view'], () =>
    systems.map(({ view, activeActors }) => [view.name, activeActors.size]),
  )
  addGauge('oldest_work_seconds', "Age of the oldest message in any actor's mailbox.", ['view', 'lane'], () =>
    systems.flatMap((system) => {
      const oldestByLane = getOldestMessageTimes(system)
      return LANES.map(
        (lane): MetricSample => [system.view.name, lane, getAgeSeconds(oldestByLane.get(lane) ?? Infinity)],
      )
    }),
  )
  addGauge('partitions', 'Partitions of the signals topic that this process owns.', [], () => [
    [membership.self.partitions.length],
  ])
  addGauge('lag_messages', 'Unfinished messages in the partitions that this process owns.', ['reader'], () =>
    [...groupConsumer.lags].map(([reader, lag]) => [reader, lag.messageCount]),
  )
  addGauge('lag_seconds', 'Time since the oldest unfinished message was first observed.', ['reader'], () =>
    [...groupConsumer.lags].map(([reader, lag]) => [reader, getAgeSeconds(lag.sinceMs)]),
  )
  addGauge('router_lag_seconds', 'Age of the changes that the router is publishing.', ['source'], () =>
    [...router.pendingSinceMs].map(([source, sinceMs]) => [source, getAgeSeconds(sinceMs)]),
  )
  addGauge('memory_bytes', 'Resident memory of this process.', [], () => [[process.memoryUsage.rss()]])
  addCounter('cpu_seconds', 'CPU time that this process has used.', [], () => {
    const { user, system } = process.cpuUsage()
    return [[(user + system) / 1e6]]
  })
}

function getOldestMessageTimes({ activeActors }: ActorSystem): Map<Lane, number> {
  const oldestByLane = new Map<Lane, number>()
  for (const actor of activeActors.values())
    for (const mailbox of [actor.inFlightMailbox, actor.mailbox])
      for (const { lane, atMs } of mailbox?.messages ?? [])
        if (atMs < (oldestByLane.get(lane) ?? Infinity)) oldestByLane.set(lane, atMs)
  return oldestByLane
}
