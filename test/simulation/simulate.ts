import { setImmediate } from 'node:timers/promises'
import { ChangeGenerator } from './change-generator.ts'
import { readRandomOutput } from './display-requests.ts'
import { injectFaults } from './faults.ts'
import { findViolation } from './find-violation.ts'
import type { MutantInjector } from './mutant-injector.ts'
import {
  requestBackfill,
  requestHighwayRebuild,
  requestHighwayRebuildOfHotKey,
  requestPin,
} from './operator-requests.ts'
import { Scheduler } from './scheduler.ts'
import { SimulatedCluster } from './simulated-cluster.ts'

/** The fault phase begins during start-up, on an idle cluster, or just before a periodic offset commit. */
const START_DELAYS_MS = [0, 100, 100, 850]
/** The first cycle of the background audit that follows the first load. */
const AUDIT_CYCLE_AT_MS = 4000
/** Long enough for an audit to confirm the differences that it saw during the fault phase. */
const AUDIT_CONFIRMATION_MS = 3000

export interface SimulationOptions {
  readonly trace?: (line: string) => void
  readonly injector?: MutantInjector
}

/** Runs one seed. It changes process-wide state, so nothing else may run concurrently. */
export async function simulate(seed: number, { trace, injector }: SimulationOptions = {}) {
  using cleanup = new DisposableStack()
  cleanup.defer(() => injector?.endRun())
  injector?.mutant.mutateClasses?.(injector)
  const scheduler = new Scheduler(seed, trace)
  const cluster = new SimulatedCluster(scheduler, injector)

  const { stackTraceLimit } = Error
  // Capturing stacks for the injected errors would take much of a run's time.
  if (!trace) Error.stackTraceLimit = 0
  const onException = (error) => cluster.failRun('exception', error?.stack ?? String(error))
  process.on('unhandledRejection', onException)
  cleanup.defer(() => {
    process.off('unhandledRejection', onException)
    Error.stackTraceLimit = stackTraceLimit
  })

  const changes = new ChangeGenerator(cluster)
  changes.insertInitialRows()
  cluster.start()
  runScenario(cluster, changes).then(() => scheduler.stop(), onException)
  await scheduler.run()
  await setImmediate()
  return { violation: cluster.violation, eventCounts: cluster.eventCounts, virtualMs: scheduler.elapsedMs }
}

async function runScenario(cluster: SimulatedCluster, changes: ChangeGenerator): Promise<void> {
  const { scheduler, random, keys, faultPhaseMs } = cluster
  const waitForConvergence = () => cluster.waitUntilNoViolation(() => findViolation(cluster))
  const runAtRandomTimes = (count: number, action: () => unknown) =>
    Array.from({ length: count }, () => scheduler.sleep(random.nextFloat(0, faultPhaseMs)).then(action))
  const runOptionally = (maxCount: number, action: () => unknown) =>
    runAtRandomTimes(random.nextBoolean(0.35) ? random.nextInteger(1, maxCount) : 0, action)
  const commitBurst = async () => {
    for (let count = random.nextInteger(1, 4); count > 0; count--) {
      changes.commitRandomChange()
      await scheduler.sleep(random.nextFloat(0, random.pick([5, 40])))
    }
  }

  await scheduler.sleep(
    cluster.hasBackgroundAudit
      ? Math.max(0, AUDIT_CYCLE_AT_MS - random.nextFloat(0, faultPhaseMs))
      : random.pick(START_DELAYS_MS),
  )
  // Changes and faults end together, so that no later change can mask a lost update.
  await Promise.all([
    injectFaults(cluster, changes, faultPhaseMs + 50),
    scheduler.sleep(faultPhaseMs + 50),
    ...runAtRandomTimes(random.nextInteger(1, 5), commitBurst),
    ...runOptionally(10, () => readRandomOutput(cluster, random.pick(keys))),
    ...runOptionally(3, () => requestHighwayRebuild(cluster, random.pick(keys))),
    ...runOptionally(1, () => requestBackfill(cluster)),
    ...runOptionally(1, () => requestPin(cluster, random.pick(keys))),
  ])
  if (random.nextBoolean(0.1)) {
    await waitForConvergence()
    await requestHighwayRebuildOfHotKey(cluster, changes)
  }

  await scheduler.sleep(Math.max(0, changes.lastDeadlineMs + 1 - scheduler.now()))
  await waitForConvergence()
  if (cluster.hasBackgroundAudit) await scheduler.sleep(AUDIT_CONFIRMATION_MS)
}
