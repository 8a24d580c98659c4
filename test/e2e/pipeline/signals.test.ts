import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { getDeadLetterTopic } from '../../../runtime/messaging/dead-message-codec.ts'
import { getHostsGroup } from '../../../runtime/messaging/signal-codec.ts'
import { getSignalsTopic } from '../../../runtime/state/stream-ids.ts'
import { Barrier, intercept } from '../../support/faults/intercept.ts'
import { createItemCluster } from '../../support/fixtures/item-cluster.ts'
import { source } from '../../support/fixtures/item-view.ts'
import { waitUntil } from '../../support/wait-until.ts'

const MAX_ACTORS = 20
let cluster
let context
let system

beforeAll(async () => {
  const variables = { THOR_PARTITIONS: '1', THOR_MAX_ACTORS: String(MAX_ACTORS) }
  cluster = await createItemCluster({ variant: 'labels', itemCount: 500, variables })
  // With no router and no worker, only these tests' signals create documents.
  const { thor } = await cluster.start({ roles: ['host'] })
  context = thor.services
  system = thor.services.actorSystems.get('item')
})
afterAll(() => cluster?.close())

const encodeSignal = (key) =>
  Buffer.from(JSON.stringify({ format: 1, view: 'item', sections: ['core'], at: 0, keys: [String(key)] }))
const publishSignals = (...values) =>
  context.broker.publish(
    getSignalsTopic(context.options.namespace),
    values.map((value) => ({ partition: 0, value })),
  )
const getOffsets = async () =>
  (
    await context.broker.getOffsets(
      getSignalsTopic(context.options.namespace),
      getHostsGroup(context.options.namespace),
    )
  )[0]
const isStored = async (key) => (await cluster.db.collection('items').countDocuments({ _id: key })) === 1
const waitUntilCaughtUp = () =>
  waitUntil(async () => {
    const { committed, high } = await getOffsets()
    expect(committed).toBe(high)
  })

/** Blocks each source read that includes a key matching `shouldBlock`, until the returned barrier opens. */
function blockReads(shouldBlock) {
  const barrier = new Barrier()
  barrier.close()
  const restore = intercept(context.getDatabase(source), 'readSections', async (read, _view, requests) => {
    if (requests[0].keys.some(shouldBlock)) await barrier.pass()
    return read()
  })
  onTestFinished(() => {
    barrier.open()
    restore()
  })
  return barrier
}

test('an unreadable signal goes to the dead-letter topic, bytes intact, and does not block its partition', async () => {
  const unreadable = [Buffer.from([0xff, 0, 0xfe]), null, encodeSignal('apple')]
  await publishSignals(...unreadable, encodeSignal(1))
  await waitUntilCaughtUp()
  expect(await isStored(1)).toBe(true)
  const deadMessages = (
    await context.broker.peek(getDeadLetterTopic(context.options.namespace), new Map([[0, 0]]), 10)
  ).get(0)
  expect(deadMessages.map(({ value }) => value)).toEqual(unreadable)
  expect(deadMessages[2].headers).toMatchObject({
    'thor-cause': expect.stringContaining('"apple"'),
    'thor-topic': getSignalsTopic(context.options.namespace),
    'thor-offset': '2',
  })
})

test('an offset is committed only after all earlier signals are processed', async () => {
  const { high } = await getOffsets()
  const readBarrier = blockReads((key) => key === '2')
  await publishSignals(encodeSignal(2))
  await readBarrier.waitUntilBlocked()
  await publishSignals(encodeSignal(3))
  await waitUntil(async () => expect(await isStored(3)).toBe(true))

  // A second call means that a whole checkpoint has run since the later signal was processed.
  const getOffsetsSpy = vi.spyOn(context.broker, 'getOffsets')
  await waitUntil(() => expect(getOffsetsSpy.mock.calls.length).toBeGreaterThan(1))
  expect(await getOffsets()).toMatchObject({ committed: high, high: high + 2 })
  readBarrier.open()
  await waitUntilCaughtUp()
  expect(await isStored(2)).toBe(true)
})

test('a backlog stays in Kafka while the host is at its limit of live actors', async () => {
  let maxActorCount = 0
  intercept(system, 'tell', (tell) => {
    tell()
    maxActorCount = Math.max(maxActorCount, system.activeActors.size)
  })
  const readBarrier = blockReads(() => true)
  await publishSignals(...Array.from({ length: 500 }, (_, index) => encodeSignal(index + 1)))
  await readBarrier.waitUntilBlocked()
  readBarrier.open()
  await waitUntilCaughtUp()
  expect(maxActorCount).toBe(MAX_ACTORS)
  await cluster.waitForConvergence()
})
