import { afterEach, test } from 'vitest'
import {
  assertFanOutsCoalesce,
  assertWakeUpsCoalesce,
  startSweepCluster,
} from '../support/fixtures/sweep-scenarios.ts'

const TIMEOUT_MS = 12 * 60_000

let cluster
afterEach(() => cluster?.close())

test('five renames of a seller with 200,000 products coalesce, and block no other change', async () => {
  cluster = await startSweepCluster(200_010, TIMEOUT_MS)
  await assertFanOutsCoalesce(cluster)
})

test('100,000 simultaneous wake-ups run as one sweep, which a backfill does not block', async () => {
  cluster = await startSweepCluster(100_010, TIMEOUT_MS)
  await assertWakeUpsCoalesce(cluster)
})
