import { setImmediate } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { RebuildDispatcher } from '../../../../runtime/actor-system/rebuild-dispatcher.ts'
import { HighwayWorker } from '../../../../runtime/highway/highway-worker.ts'
import { JobRunner } from '../../../../runtime/supervision/job-runner.ts'
import { itemView } from '../../../support/fixtures/compiled-item-view.ts'
import {
  createManualClock,
  createMemoryServices,
  createTestSignal,
} from '../../../support/memory-services.ts'
import { waitUntil } from '../../../support/wait-until.ts'

const NORMAL_SIZES = [250, 50]
const THROTTLED_SIZES = [50, 50, 50, 50, 50, 50]

const createKeys = (count) => Array.from({ length: count }, (_, key) => String(key))

/** An actor system on an empty source. The keys of each batch pass through `onBatch` first. */
function createHarness(onBatch = (_keys) => {}) {
  const env = createManualClock(1)
  const readSections = async (_view, requests) => {
    await onBatch(requests[0].keys)
    return { now: new Date(), rows: [] }
  }
  const services = createMemoryServices({
    env,
    views: [itemView],
    signal: createTestSignal(),
    getDatabase: () => ({ readSections }),
  })
  const system = services.actorSystems.get(itemView.name)
  const rebuild = (request) =>
    system.requestRebuild({ sections: null, cause: 'backfill', atMs: 0, ...request })
  return { env, services, system, rebuild }
}

test.each([
  { lane: 'fanout', previous: { lane: 'live' }, delayMs: 0, sizes: THROTTLED_SIZES },
  { lane: 'live', previous: { lane: 'highway' }, delayMs: 0, sizes: THROTTLED_SIZES },
  { lane: 'live', previous: { lane: 'highway' }, delayMs: 1000, sizes: NORMAL_SIZES },
  { lane: 'live', previous: { lane: 'highway', pinned: true }, delayMs: 0, sizes: NORMAL_SIZES },
  { lane: 'live', previous: { lane: 'fanout' }, delayMs: 0, sizes: NORMAL_SIZES },
  { lane: 'backfill', previous: { lane: 'fanout' }, delayMs: 0, sizes: NORMAL_SIZES },
])(
  '$delayMs ms after $previous, the $lane lane runs batches of $sizes',
  async ({ lane, previous, delayMs, sizes }) => {
    const batchSizes = []
    const { env, rebuild } = createHarness((keys) => batchSizes.push(keys.length))

    await rebuild({ ...previous, keys: ['-1'] })
    env.nowMs += delayMs
    await rebuild({ lane, keys: createKeys(300) })
    expect(batchSizes).toEqual([1, ...sizes])
  },
)

test.each([
  ['a pinned key', (highway) => highway.enqueuePinned(itemView, ['-1']), NORMAL_SIZES],
  [
    'a request whose reason is "pinned"',
    (highway) => highway.enqueue(itemView, ['-1'], { reason: 'pinned' }),
    THROTTLED_SIZES,
  ],
])(
  'after the Highway job of %s, the live lane runs batches of the expected sizes',
  async (_, enqueue, sizes) => {
    const batchSizes = []
    const { services, system, rebuild } = createHarness((keys) => batchSizes.push(keys.length))
    const jobRunner = new JobRunner({ ...services, stallMs: 60_000 })
    void new HighwayWorker({ ...services, jobRunner, dispatcher: new RebuildDispatcher(services) }).run(
      createTestSignal(),
    )

    await enqueue(services.highway)
    await waitUntil(() => expect(system.passivatedActors.peek('-1').rebuilds[0].reason).toBe('pinned'))
    await rebuild({ lane: 'live', keys: createKeys(300) })
    expect(batchSizes).toEqual([1, ...sizes])
  },
)

test('a lane runs a second batch once throttling ends, although its first is blocked', async () => {
  const blocked = Promise.withResolvers()
  const readKeys = []
  const { env, rebuild } = createHarness((keys) => {
    readKeys.push(...keys)
    return keys.includes('1') && blocked.promise
  })

  await rebuild({ lane: 'live', keys: ['-1'] })
  const first = rebuild({ lane: 'fanout', keys: ['1'] })
  await setImmediate()
  const second = rebuild({ lane: 'fanout', keys: ['2'] })
  await setImmediate()
  expect(readKeys).toEqual(['-1', '1'])

  env.nowMs += 1000
  await second
  expect(readKeys).toEqual(['-1', '1', '2'])
  blocked.resolve()
  await first
})

test('passivated actors are bounded, and a sweep does not evict the hot ones', async () => {
  const { system, rebuild } = createHarness()
  const { activeActors, passivatedActors } = system
  const { maxSize } = passivatedActors

  await rebuild({ lane: 'live', keys: ['-1'] })
  await rebuild({ lane: 'backfill', keys: createKeys(maxSize + 10) })
  expect([activeActors.size, passivatedActors.size]).toEqual([0, maxSize])

  await rebuild({ lane: 'live', keys: ['-1', '-2'] })
  expect(passivatedActors.size).toBe(maxSize)
  expect(['-1', '-2'].map((key) => passivatedActors.peek(key).receivedCount)).toEqual([2, 1])
})
