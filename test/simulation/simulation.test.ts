import { expect, test } from 'vitest'
import { FAULT_NAMES } from './faults.ts'
import { simulate } from './simulate.ts'

const WORKLOAD_EVENTS = [
  'Highway result',
  'lost Highway job',
  'hot key',
  'backfill',
  'read',
  'read is unavailable',
  'refused start',
  'pin',
  'alarm: clock-step',
  'alarm: dead-letter',
  'alarm: drift',
  'alarm: lost-changes',
  'commit with delayed visibility',
]

async function simulateWithTrace(seed) {
  const lines = []
  const run = await simulate(seed, { trace: (line) => lines.push(line) })
  return { lines, run }
}

test('a seed replays exactly, regardless of earlier runs and of tracing', async () => {
  const seeds = [1, 2, 3, 4, 5, 6, 7, 8]
  const firstRuns = new Map()
  for (const seed of seeds) firstRuns.set(seed, await simulateWithTrace(seed))
  for (const seed of seeds.toReversed()) {
    expect(await simulateWithTrace(seed)).toEqual(firstRuns.get(seed))
    expect(await simulate(seed)).toEqual(firstRuns.get(seed).run)
  }
  const traces = [...firstRuns.values()].map(({ lines }) => lines.join('\n'))
  expect(new Set(traces).size).toBe(seeds.length)
  for (const trace of traces) expect(trace).toContain('store.readStamps')
})

test('the guarantees hold for 300 seeds, which cover every fault type', { timeout: 180_000 }, async () => {
  const failures = []
  const observedEvents = new Set()
  for (let seed = 1; seed <= 300; seed++) {
    const { violation, eventCounts } = await simulate(seed)
    if (violation) failures.push({ seed, ...violation })
    for (const event in eventCounts) observedEvents.add(event)
  }
  expect(failures).toEqual([])
  expect([...observedEvents]).toEqual(expect.arrayContaining([...FAULT_NAMES, ...WORKLOAD_EVENTS]))
})
