import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import type { AlarmChecker } from './alarm-checker.ts'
import { findMismatches, listRecoveries, probeAllPaths, waitForFullSweeps } from './checks.ts'
import type { Fault } from './fault.ts'
import { fetchJson } from './harness.ts'
import { retryUntilSuccess } from './retry-until-success.ts'

interface Dependencies {
  readonly servers
  readonly processes
  readonly api
  readonly traffic
  readonly alarms: AlarmChecker
}

/** Injects one fault at a time, and checks the recovery from each. */
export class FaultRunner {
  readonly #dependencies: Dependencies
  #probeCount = 0
  #expectedRecoveries: string[] = []

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async waitForFirstLoad(): Promise<void> {
    await retryUntilSuccess(() => fetchJson(this.#dependencies.api, '/readyz'))
    await this.#probeAllPaths()
    await this.#acceptRecoveries()
  }

  /** Rejects if a check fails. `durationMs` is the recovery time. */
  async runFault(fault: Fault, faultDurationMs: number) {
    const { processes, traffic, alarms } = this.#dependencies
    if (fault.startsSweep) await this.#assertConvergence('Before the fault')
    await alarms.beginFault(fault.name, fault.expectedAlarms)
    const initialFailedReadCount = traffic.counts.failedReadCount
    const endFault = await fault.inject()
    await sleep(faultDurationMs)
    const faultEndMs = Date.now()
    await endFault()
    await retryUntilSuccess(() => alarms.assertExpectedAlarmsRaised())
    await this.#probeAllPaths()
    if (fault.startsSweep) {
      await this.#assertConvergence('After the fault')
      await this.#acceptRecoveries()
    }
    const durationMs = Date.now() - faultEndMs
    const failedReadCount = traffic.counts.failedReadCount - initialFailedReadCount
    // Detects a crashed process, which the next kill fault for its role would otherwise restart unnoticed.
    for (const process of processes) await retryUntilSuccess(() => fetchJson(process, '/healthz'))
    const recoveries = await this.listUnexpectedRecoveries()
    assert(recoveries.length === 0, `Unexpected recoveries: ${recoveries.join(', ')}`)
    return { durationMs, failedReadCount }
  }

  /** A sweep that no fault requires would mask a change that was really lost. */
  async listUnexpectedRecoveries(): Promise<string[]> {
    const recoveries = await listRecoveries(this.#dependencies.api)
    return recoveries.filter((recovery) => !this.#expectedRecoveries.includes(recovery))
  }

  async #acceptRecoveries(): Promise<void> {
    const { api } = this.#dependencies
    await waitForFullSweeps(api)
    this.#expectedRecoveries = await listRecoveries(api)
  }

  async #assertConvergence(moment: string): Promise<void> {
    const { servers, api, traffic } = this.#dependencies
    await traffic.stop()
    const mismatches = await findMismatches(servers.sql, api, servers.variables)
    assert(mismatches.length === 0, `${moment}, these differ from the source: ${mismatches.join(', ')}`)
    traffic.start()
  }

  #probeAllPaths(): Promise<void> {
    const { servers, api } = this.#dependencies
    return probeAllPaths(servers.sql, api, ++this.#probeCount)
  }
}
