import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { type Fault, NO_DURATION, OUTAGE_RANGE_MS } from './fault.ts'
import { fetchJson } from './harness.ts'
import { EXPIRING_KEY, PROBE_KEYS } from './keys.ts'
import { retryUntilSuccess } from './retry-until-success.ts'
import { buildClockOffsetStatement } from './source-setup.ts'

/** A process logs the alarm `clock-step` at most once a minute. */
const MIN_CLOCK_JUMP_INTERVAL_MS = 65_000

/** Changes to the catalog database that emit no row change. */
export function createSourceFaults({ sql: { catalog } }, api): Fault[] {
  let nameLength = 200
  let gradeNames = ['good', 'fine']
  return [
    {
      name: 'Enable row-level security',
      durationRangeMs: OUTAGE_RANGE_MS,
      async inject() {
        await catalog('alter table product enable row level security, force row level security')
        // Requests a rebuild of products that are always live, and whose rows are now hidden.
        await fetchJson(api, '/ops/highway', { view: 'product', keys: PROBE_KEYS })
        return () => catalog('alter table product disable row level security, no force row level security')
      },
    },
    {
      name: 'Widen a column',
      durationRangeMs: NO_DURATION,
      async inject() {
        await catalog(`alter table product alter name type varchar(${++nameLength})`)
        return () => {}
      },
    },
    {
      name: 'Rename an enum value',
      durationRangeMs: NO_DURATION,
      startsSweep: true,
      async inject() {
        await catalog(`alter type seller_grade rename value '${gradeNames[0]}' to '${gradeNames[1]}'`)
        gradeNames = gradeNames.toReversed()
        return () => {}
      },
    },
    createClockJumpFault(catalog, api),
  ]
}

function createClockJumpFault(catalog, api): Fault {
  let nextJumpAtMs = 0
  const setClockOffset = async (interval: string, expectedStatus: number) => {
    await catalog(buildClockOffsetStatement(interval))
    await retryUntilSuccess(async () => {
      const { status = 200 } = await fetchJson(api, `/v1/products/${EXPIRING_KEY}`)
      assert.equal(
        status,
        expectedStatus,
        `Product ${EXPIRING_KEY} has status ${status}; expected ${expectedStatus}.`,
      )
    })
  }
  return {
    name: "Move the source's clock 9 hours ahead",
    durationRangeMs: OUTAGE_RANGE_MS,
    expectedAlarms: [{ alarm: 'clock-step', source: 'catalog' }],
    startsSweep: true,
    async inject() {
      await sleep(Math.max(0, nextJumpAtMs - Date.now()))
      await setClockOffset('9 hours', 404)
      return async () => {
        await setClockOffset('0', 200)
        nextJumpAtMs = Date.now() + MIN_CLOCK_JUMP_INTERVAL_MS
      }
    },
  }
}
