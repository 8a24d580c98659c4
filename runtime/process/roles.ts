import { RebuildDispatcher } from '../actor-system/rebuild-dispatcher.ts'
import { BackgroundAuditor } from '../audit/background-auditor.ts'
import { DriftRepairer } from '../audit/drift-repairer.ts'
import type { Role } from '../base/roles.ts'
import { HighwayWorker } from '../highway/highway-worker.ts'
import { HistoryRecorder } from '../history/history-recorder.ts'
import { RetryWorker } from '../retries/retry-worker.ts'
import { CollectionLossDetector } from '../state/collection-loss-detector.ts'
import { JobRunner } from '../supervision/job-runner.ts'
import { CronScheduler, getRefreshSchedules } from '../sweeps/cron-scheduler.ts'
import { pruneSweeps } from '../sweeps/pruning.ts'
import { RestoredDocumentScanner } from '../sweeps/restored-document-scanner.ts'
import { startSourceCatchUps } from '../sweeps/source-catch-up.ts'
import { SweepRunner } from '../sweeps/sweep-runner.ts'
import { startDueWakeUps } from '../sweeps/wake-ups.ts'
import { registerClusterGauges } from './cluster-gauges.ts'
import type { Services } from './services.ts'

const POLL_INTERVAL_MS = 250
const SLOW_POLL_INTERVAL_MS = 2000
const PRUNE_INTERVAL_MS = 60_000

export interface RoleRunner {
  /** Rejects if something that the role needs is missing or misconfigured. */
  prepare?(): Promise<void>
  /** Resolves after `signal` aborts and the running work has drained. */
  run(signal: AbortSignal): Promise<unknown>
}

/** Everything that each role runs. */
export const ROLE_FACTORIES: Record<Role, (services: Services) => RoleRunner> = {
  router: ({ router, pins }) => ({
    prepare: () => router.prepare(),
    run: (signal) => Promise.all([pins.run(signal), router.run(signal)]),
  }),
  host: createHostRole,
  worker: createWorkerRole,
  api: ({ supervisor, loadStatus }) => ({
    run: (signal) =>
      supervisor.runPeriodically('first load', POLL_INTERVAL_MS, signal, () => loadStatus.refresh()),
  }),
}

/** A host also advances the sentinels, or its writes while no worker runs could be lost unnoticed. */
function createHostRole(services: Services): RoleRunner {
  const { host, roles } = services
  if (roles.includes('worker')) return host
  return {
    prepare: () => host.prepare(),
    run: (signal) => Promise.all([host.run(signal), new CollectionLossDetector(services).run(signal)]),
  }
}

function createWorkerRole(services: Services): RoleRunner {
  const { env, views, options, supervisor, sweeps, keyLists, fullLoads, retryQueue, audits } = services
  const { stallMs, retryDelayMs, sweepRate, auditRate } = options
  const dependencies = {
    ...services,
    jobRunner: new JobRunner({ ...services, stallMs }),
    dispatcher: new RebuildDispatcher(services),
  }
  const workers = [
    new HighwayWorker(dependencies),
    new RetryWorker({ ...dependencies, retryDelayMs }),
    new SweepRunner(dependencies),
    new BackgroundAuditor({ ...dependencies, auditRate, driftRepairer: new DriftRepairer(dependencies) }),
    new CollectionLossDetector(dependencies),
    ...createHistoryRecorders(services),
  ]
  const schedules = views.flatMap((view) => [
    ...audits.getSchedules(view),
    ...getRefreshSchedules(view, sweepRate),
  ])
  const cronScheduler = new CronScheduler(env, sweeps, schedules)
  const restoredDocuments = new RestoredDocumentScanner(dependencies)
  registerClusterGauges(services)

  function run(signal: AbortSignal): Promise<unknown> {
    const runEvery = (intervalMs: number, part: string, task: () => Promise<void>) =>
      supervisor.runPeriodically(part, intervalMs, signal, task)
    return Promise.all([
      ...workers.map((worker) => worker.run(signal)),
      runEvery(POLL_INTERVAL_MS, 'loads', () => fullLoads.reconcile()),
      runEvery(POLL_INTERVAL_MS, 'schedules', () => cronScheduler.startDueSweeps()),
      runEvery(SLOW_POLL_INTERVAL_MS, 'sweep jobs', () => sweeps.reenqueueJobs()),
      runEvery(PRUNE_INTERVAL_MS, 'old sweeps', () => pruneSweeps(sweeps, keyLists, env.now())),
      runEvery(SLOW_POLL_INTERVAL_MS, 'restored documents', () => restoredDocuments.scanPages(signal)),
      ...views.flatMap((view) => [
        runEvery(POLL_INTERVAL_MS, `wake-ups of ${view.name}`, () => startDueWakeUps(services, view)),
        runEvery(SLOW_POLL_INTERVAL_MS, `catch-up of ${view.name}`, () =>
          startSourceCatchUps(dependencies, view),
        ),
        runEvery(SLOW_POLL_INTERVAL_MS, `retry jobs of ${view.name}`, () => retryQueue.reenqueueJobs(view)),
      ]),
    ])
  }
  return { run }
}

/** Every role that writes documents runs this first. */
export async function prepareStore(services: Services): Promise<void> {
  await services.store.prepare(services.views)
  await new CollectionLossDetector(services).checkAll()
  await services.queryExpansions.startRecording(services.views)
  await Promise.all(createHistoryRecorders(services).map((recorder) => recorder.prepare()))
}

function createHistoryRecorders(services: Services): HistoryRecorder[] {
  const { store, views, options } = services
  return views.flatMap((view) =>
    view.outputs.flatMap((output) => {
      if (!output.history) return []
      const records = store.records.getHistoryCheckpoints(output.history.store)
      return new HistoryRecorder(view, output, { ...services, sweepRate: options.sweepRate, records })
    }),
  )
}
