import { expect, test } from 'vitest'
import { planRebuild } from '../../../../actors/document/plan.ts'
import { composeFailure, composeWrite } from '../../../../actors/document/write.ts'
import { product } from '../../../simulation/view.ts'

const CLOSES_AT_MS = 9000

/** Returns the `wakeAt` that remains after a product with a negative price fails its last retry. */
function getWakeUpAfterFailure({ storedWakeAtMs, sourceMs, hostMs }) {
  const rows = new Map([
    ['core', [{ selling: true, opensAt: 0, closesAt: CLOSES_AT_MS }]],
    ['standing', [{ suspended: false }]],
    ['listPrice', [{ amount: -1 }]],
  ])
  const previous = { revision: 'a', live: true, wakeAt: new Date(storedWakeAtMs) }
  const [, plan] = planRebuild(product, product.allSections, [previous, previous]).outputPlans
  const attempt = {
    key: '1',
    revision: 'b',
    writtenAt: new Date(hostMs),
    sourceTime: new Date(sourceMs),
    isRetry: true,
  }
  try {
    composeWrite(product, plan, { now: attempt.sourceTime, rows }, attempt)
  } catch (error) {
    const { owed, wakeAt } = composeFailure(plan, error, attempt, 1).stamp
    expect(owed.state).toBe('dead')
    return wakeAt?.getTime()
  }
}

test('a dead letter keeps the wake-up for the end of its sale', () => {
  expect(getWakeUpAfterFailure({ storedWakeAtMs: 1000, sourceMs: 2000, hostMs: 2000 })).toBe(CLOSES_AT_MS)
})

test("the source's clock, not the host's, determines whether a failed product's wake-up is due", () => {
  expect(getWakeUpAfterFailure({ storedWakeAtMs: 1000, sourceMs: 2000, hostMs: 500 })).toBe(CLOSES_AT_MS)
  expect(getWakeUpAfterFailure({ storedWakeAtMs: 1000, sourceMs: 500, hostMs: 2000 })).toBe(1000)
})
