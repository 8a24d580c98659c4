import { describe, expect, test, vi } from 'vitest'
import { compileViews } from '../../../../actors/view/config.ts'
import { addToReport, EMPTY_REPORT } from '../../../../runtime/audit/audit-report.ts'
import { DriftRepairer } from '../../../../runtime/audit/drift-repairer.ts'
import { ITEM_VIEWS } from '../../../support/fixtures/item-view.ts'
import {
  createManualClock,
  createMemoryServices,
  createTestSignal,
} from '../../../support/memory-services.ts'

const HOUR_MS = 3_600_000
const views = compileViews({ views: [ITEM_VIEWS.basic] })
const [view] = views

describe('the lease of a cycle', () => {
  const setUp = () => {
    const env = createManualClock(HOUR_MS)
    return { env, repository: createMemoryServices({ env, views }).backgroundAudits }
  }

  test('goes to one of the workers that ask, once per interval', async () => {
    const { env, repository } = setUp()
    const leases = (await Promise.all([1, 2, 3].map(() => repository.leaseCycle(view)))).filter(Boolean)
    expect(leases).toHaveLength(1)
    await repository.endCycle(leases[0], { nextCycleAtMs: env.nowMs + 4000 })
    env.nowMs += 3000
    expect(await repository.leaseCycle(view)).toBeUndefined()
    env.nowMs += 999
    expect(await repository.leaseCycle(view)).toBeDefined()
  })

  test('expires, after which its first holder cannot store its result', async () => {
    const { env, repository } = setUp()
    const expired = await repository.leaseCycle(view)
    // Three waits for the cluster to catch up take up to 60 s.
    env.nowMs += 70_000
    expect(await repository.leaseCycle(view)).toBeUndefined()
    env.nowMs += 5000
    const current = await repository.leaseCycle(view)
    await repository.endCycle(expired, { repairedCount: 1 })
    expect(await repository.listStatuses()).toMatchObject([{ repairedCount: 0 }])
    await repository.endCycle(current, { repairedCount: 2 })
    expect(await repository.listStatuses()).toMatchObject([{ repairedCount: 2 }])
  })

  test('is ignored if it was taken by a clock that was hours ahead', async () => {
    const { env, repository } = setUp()
    await repository.leaseCycle(view)
    env.nowMs -= HOUR_MS
    expect(await repository.leaseCycle(view)).toBeDefined()
  })
})

test('drift widens the sample, starts at most one full audit a day, and clean pages narrow it again', async () => {
  const env = createManualClock(HOUR_MS)
  const services = createMemoryServices({ env, views })
  const startAutomatic = vi.spyOn(services.audits, 'startAutomatic')
  const dispatcher = { dispatch: async () => new Map() }
  const repairer = new DriftRepairer({ ...services, dispatcher })
  const state = await services.backgroundAudits.leaseCycle(view)
  const auditPage = async (driftedCount) => {
    const driftedKeys = Array.from({ length: driftedCount }, (_, index) => String(index))
    const findings = driftedKeys.map((key) => ({ kind: 'differing', key }))
    const report = addToReport(EMPTY_REPORT, { checked: 100, unsettled: 0, findings })
    Object.assign(state, await repairer.repair(view, state, { report, driftedKeys }, createTestSignal()))
    return [state.sampleFactor, startAutomatic.mock.calls.length]
  }

  expect(await auditPage(50)).toEqual([4, 0])
  expect(await auditPage(50)).toEqual([16, 0])
  expect(await auditPage(4)).toEqual([16, 0])
  expect(await auditPage(5)).toEqual([16, 1])
  env.nowMs += 23 * HOUR_MS
  expect(await auditPage(50)).toEqual([16, 1])
  env.nowMs += 2 * HOUR_MS
  expect(await auditPage(50)).toEqual([16, 2])
  for (const expectedFactor of [8, 4, 2, 1, 1]) expect(await auditPage(0)).toEqual([expectedFactor, 2])
  expect(state.repairedCount).toBe(209)
})
