import { afterAll, beforeAll, test } from 'vitest'
import {
  assertFanOutsCoalesce,
  assertWakeUpsCoalesce,
  startSweepCluster,
} from '../../support/fixtures/sweep-scenarios.ts'

let cluster
beforeAll(async () => {
  // More than one page.
  cluster = await startSweepCluster(2200)
})
afterAll(() => cluster?.close())

test('fan-outs of a large seller coalesce, and block neither a price change nor a small fan-out', () =>
  assertFanOutsCoalesce(cluster))

test('simultaneous wake-ups run as one sweep, which a backfill does not block', () =>
  assertWakeUpsCoalesce(cluster))
