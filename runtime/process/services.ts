import type { Key } from '../../actors/core/key.ts'
import type { DatabaseSource } from '../../actors/view/source.ts'
import type { View } from '../../actors/view/view.ts'
import { ActorSystem, type ActorSystems } from '../actor-system/actor-system.ts'
import { BatchRebuilder } from '../actor-system/batch-rebuilder.ts'
import { Host } from '../actor-system/host.ts'
import { AuditSweeps } from '../audit/audit-sweeps.ts'
import { Auditor } from '../audit/auditor.ts'
import { BackgroundAuditRepository } from '../audit/background-audit-repository.ts'
import { CatchUpBarrier } from '../audit/catch-up-barrier.ts'
import { KeyExplainer } from '../audit/key-explainer.ts'
import type { Options } from '../base/options.ts'
import type { Role } from '../base/roles.ts'
import { type ChangeCapture, createChangeCapture } from '../change-capture/change-capture.ts'
import { Highway } from '../highway/highway.ts'
import { Pins } from '../highway/pins.ts'
import { HistoryReader } from '../history/history-reader.ts'
import { ActorInspector } from '../inspection/actor-inspector.ts'
import { BacklogInspector } from '../inspection/backlog-inspector.ts'
import { MetricsInspector } from '../inspection/metrics-inspector.ts'
import { DeadMessageQueue } from '../messaging/dead-message-queue.ts'
import { ExternalTopicConsumer } from '../messaging/external-topic-consumer.ts'
import { GroupConsumer } from '../messaging/group-consumer.ts'
import { HealthRegistry } from '../observability/health-registry.ts'
import { Metrics } from '../observability/metrics.ts'
import { SharedCache } from '../read-path/shared-cache.ts'
import { DeadLetters } from '../retries/dead-letters.ts'
import { RetryQueue } from '../retries/retry-queue.ts'
import { Router } from '../router/router.ts'
import { QueryExpansions } from '../sources/query-expansions.ts'
import { SourceReader } from '../sources/source-reader.ts'
import { CheckpointStore } from '../state/checkpoint-store.ts'
import { ClusterMembership } from '../state/cluster-membership.ts'
import { KeyListRepository } from '../state/key-list-repository.ts'
import { SweepRepository } from '../state/sweep-repository.ts'
import { TaskSupervisor } from '../supervision/task-supervisor.ts'
import { FullLoadReconciler } from '../sweeps/full-load-reconciler.ts'
import { KeyScanner } from '../sweeps/key-scanner.ts'
import { LoadStatus } from '../sweeps/load-status.ts'
import type { Ports } from './ports.ts'

export type Services = ReturnType<typeof createServices>

/**
 * The composition root: creates the objects that several roles, or a role and the API, share, lowest layer
 * first. It starts nothing and does no I/O. `signal` stops the actors and the probes of sources.
 */
export function createServices(
  ports: Ports,
  views: readonly View[],
  options: Options,
  roles: readonly Role[],
  signal: AbortSignal,
) {
  const { env, store, jobs, getDatabase, getConnector } = ports
  const { records } = store
  const { namespace, maxActors, maxRetries, sweepRate } = options

  const health = new HealthRegistry(env, options.stallMs)
  const supervisor = new TaskSupervisor(env, health)
  const metrics = new Metrics(views)

  const membership = new ClusterMembership({
    env,
    supervisor,
    views,
    roles,
    records: records.members,
    defaultPartitionCount: options.partitions,
  })
  const checkpoints = new CheckpointStore({ env, streams: records.streams, checkpoints: records.checkpoints })
  const sweeps = new SweepRepository({ env, jobs, records: records.sweeps })
  const keyLists = new KeyListRepository({ env, lists: records.keyLists, chunks: records.keyChunks })

  /** Each class declares which of these it uses. */
  const shared = {
    ...ports,
    views,
    options,
    roles,
    health,
    supervisor,
    metrics,
    membership,
    checkpoints,
    sweeps,
  }

  const groupConsumer = new GroupConsumer(shared)
  const deadMessages = new DeadMessageQueue({ ...shared, replays: records.replays })
  const topicConsumer = new ExternalTopicConsumer({ ...shared, groupConsumer, deadMessages, namespace })
  const queryExpansions = new QueryExpansions({ records: records.queryExpansions, getDatabase })
  const sourceReader = new SourceReader({ ...shared, queryExpansions, signal })
  const sharedCache = new SharedCache({ ...shared, epochRecords: records.cacheEpoch })

  // Created on first use, because a process with only the `api` role has no source URLs.
  const changeCaptures = new Map<string, ChangeCapture>()
  const getChangeCapture = (source: DatabaseSource) =>
    changeCaptures.getOrInsertComputed(source.name, () =>
      createChangeCapture(getConnector(source), { ...shared, topicConsumer }),
    )

  const keyScanner = new KeyScanner({ ...shared, keyLists })
  const retryQueue = new RetryQueue({ ...shared, keyScanner })
  const scheduleRetries = (view: View, keys: readonly Key[]) =>
    void retryQueue.enqueue(view, keys).catch(() => {})
  const rebuilder = new BatchRebuilder({ ...shared, sourceReader, sharedCache, maxRetries })
  const actorSystems: ActorSystems = new Map(
    views.map((view) => [
      view.name,
      new ActorSystem(view, { ...shared, rebuilder, scheduleRetries, maxActors, signal }),
    ]),
  )
  const host = new Host({ ...shared, groupConsumer, deadMessages, actorSystems })

  const fullLoads = new FullLoadReconciler({ ...shared, sharedCache, records: records.loads })
  const highway = new Highway(shared)
  const pins = new Pins({ ...shared, highway, keyScanner, records: records.pins })
  const router = new Router({ ...shared, getChangeCapture, topicConsumer, pins })

  const { topicReaders } = router
  const catchUpBarrier = new CatchUpBarrier({
    ...shared,
    getChangeCapture,
    topicConsumer,
    topicReaders,
    fullLoads,
    namespace,
  })
  const auditor = new Auditor({ ...shared, sourceReader, catchUpBarrier })

  return {
    ...shared,
    keyLists,
    ...{ groupConsumer, deadMessages, sharedCache, getChangeCapture, keyScanner, retryQueue, actorSystems },
    ...{ queryExpansions, sourceReader, host, fullLoads, highway, pins, router, auditor },
    loadStatus: new LoadStatus(views, fullLoads),
    deadLetters: new DeadLetters({ ...shared, sweepRate }),
    historyReader: new HistoryReader({ env, store, getHistoryCheckpoints: records.getHistoryCheckpoints }),
    audits: new AuditSweeps({ ...shared, auditor, records: records.audits }),
    backgroundAudits: new BackgroundAuditRepository({ ...shared, records: records.backgroundAudits }),
    keyExplainer: new KeyExplainer({ ...shared, sourceReader }),
    actorInspector: new ActorInspector({ ...shared, actorSystems }),
    backlogInspector: new BacklogInspector({ ...shared, host, actorSystems, namespace }),
    metricsInspector: new MetricsInspector(shared),
  }
}
