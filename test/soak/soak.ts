import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { MongoClient } from 'mongodb'
import { getErrorMessage } from '../../actors/core/error.ts'
import { SeededRandom } from '../simulation/seeded-random.ts'
import { AlarmChecker } from './alarm-checker.ts'
import { findMismatches } from './checks.ts'
import { createDataLossFaults } from './data-loss-faults.ts'
import { createDeploymentFaults } from './deployment-faults.ts'
import { FaultRunner } from './fault-runner.ts'
import { createProcessStarter, startProcesses, startServers } from './harness.ts'
import { MAX_MEMORY_MIB, startMemorySampler } from './memory-sampler.ts'
import { MonotonicityChecker } from './monotonicity-checker.ts'
import { createOutageFaults } from './outage-faults.ts'
import { ReadOrderChecker } from './read-order-checker.ts'
import { createSourceFaults } from './source-faults.ts'
import { createTraffic } from './traffic.ts'

const MAX_REPORTED_VIOLATIONS = 10

/**
 * Injects faults one at a time, in shuffled rounds that contain each fault once, for `minutes` or `rounds`.
 * The seed determines their order, their durations and the traffic, but not the timing of the real servers.
 */
export async function runSoak(options) {
  const directory = await mkdtemp(join(tmpdir(), 'thor-soak-'))
  const result = await runInDirectory(directory, options)
  if (result.failures.length === 0) await rm(directory, { recursive: true, maxRetries: 3 })
  else result.failures.push(`The logs and data are in ${directory}.`)
  return result
}

async function runInDirectory(directory, options) {
  const { seed, products, changesPerSecond, minutes = Infinity, rounds = Infinity, log = () => {} } = options
  await using cleanup = new AsyncDisposableStack()
  const servers = await startServers(directory, products, cleanup)
  const { sql, variables } = servers
  const mongo = cleanup.use(new MongoClient(variables.THOR_MONGO_URL))
  const checker = new MonotonicityChecker()
  const changeStream = await checker.watchStore(mongo.db())
  cleanup.defer(changeStream.abort)
  const startProcess = createProcessStarter(directory, variables, cleanup)
  const processes = await startProcesses(startProcess)
  const api = processes.find(({ role }) => role === 'api')
  const { peakMibByRole, stop: stopMemorySampler } = startMemorySampler(processes)
  cleanup.defer(stopMemorySampler)

  const alarms = new AlarmChecker(processes.map(({ logFile }) => logFile))
  const traffic = createTraffic({ sql, api, products, seed, changesPerSecond })
  cleanup.defer(traffic.stop)
  const runner = new FaultRunner({ servers, processes, api, traffic, alarms })
  await runner.waitForFirstLoad()
  const readOrder = new ReadOrderChecker(api)
  void readOrder.run(cleanup.adopt(new AbortController(), (controller) => controller.abort()).signal)

  const random = new SeededRandom(seed)
  const faults = [
    ...createOutageFaults(servers, processes, random),
    ...createSourceFaults(servers, api),
    ...createDataLossFaults({ servers, db: mongo.db(), processes, products }),
    ...createDeploymentFaults(servers, startProcess),
  ].filter(({ name }) => name.match(options.faults))
  const recoveriesByFault = new Map(faults.map(({ name }) => [name, []]))

  const failures = []
  const startMs = Date.now()
  traffic.start()
  for (const fault of shuffleInRounds(faults, rounds, random)) {
    if (Date.now() - startMs > minutes * 60_000) break
    try {
      const faultDurationMs = random.nextInteger(...fault.durationRangeMs)
      const recovery = await runner.runFault(fault, faultDurationMs)
      recoveriesByFault.get(fault.name).push(recovery)
      log(`${fault.name} for ${faultDurationMs} ms: recovered in ${recovery.durationMs} ms`)
    } catch (error) {
      failures.push(`Fault "${fault.name}" failed: ${getErrorMessage(error)}`)
      break
    }
  }
  const elapsedMs = Date.now() - startMs
  await traffic.stop()

  const [mismatches, unexpectedRecoveries] = await Promise.all([
    findMismatches(sql, api, variables),
    runner.listUnexpectedRecoveries().catch((error) => [getErrorMessage(error)]),
  ])
  await changeStream.drain()
  await alarms.checkNewAlarms()
  const { falseAlarms, expectedAlarmCount } = alarms
  const { writeCount } = checker
  const violations = [...checker.violations, ...readOrder.violations]
  const progressCounts = { ...checker.progressCounts, read: readOrder.incrementCount }
  failures.push(
    ...mismatches.map((mismatch) => `Mismatch with the source: ${mismatch}`),
    ...violations.slice(0, MAX_REPORTED_VIOLATIONS),
    ...falseAlarms.slice(0, MAX_REPORTED_VIOLATIONS).map((alarm) => `False alarm ${alarm}`),
    ...unexpectedRecoveries.map((recovery) => `Unexpected recovery: ${recovery}`),
    ...Object.entries(peakMibByRole)
      .filter(([, mib]) => mib > MAX_MEMORY_MIB)
      .map(([role, mib]) => `Role "${role}" used ${mib} MiB; expected at most ${MAX_MEMORY_MIB}.`),
    ...processes
      .filter(({ role }) => !peakMibByRole[role])
      .map(({ role }) => `\`ps\` returned no memory sample for role "${role}".`),
  )
  return {
    seed,
    products,
    elapsedMs,
    ...traffic.counts,
    writeCount,
    mismatches,
    violations,
    progressCounts,
    falseAlarms,
    expectedAlarmCount,
    peakMibByRole,
    recoveriesByFault,
    failures,
  }
}

function* shuffleInRounds(faults, roundCount, random) {
  for (let round = 0; round < roundCount; round++) yield* random.shuffle(faults)
}
