import { expect, test } from 'vitest'
import { checkpointOffsets } from '../../../../runtime/messaging/offset-checkpoint.ts'
import { OffsetTracker } from '../../../../runtime/messaging/offset-tracker.ts'
import { getTopicStreamId } from '../../../../runtime/state/stream-ids.ts'
import { intercept } from '../../../support/faults/intercept.ts'
import { createMemoryServices } from '../../../support/memory-services.ts'

const SUBSCRIPTION = { name: 'signals', topic: 'signals', group: 'hosts' }
const STREAM_ID = getTopicStreamId(SUBSCRIPTION.name)

/** One partition, whose messages before `finished` are finished. */
function createHarness({ finished, ...initialOffsets }) {
  const offsets = { partition: 0, low: 0, high: 10, ...initialOffsets }
  const services = createMemoryServices()
  intercept(services.broker, 'getOffsets', async () => [{ ...offsets }])
  const tracker = new OffsetTracker()
  if (finished !== undefined) tracker.hold(0, finished)
  const commitToBroker = async (commits) => {
    offsets.committed = commits.get(0) ?? offsets.committed
  }
  const runCheckpoint = (commit = commitToBroker) =>
    checkpointOffsets(services, SUBSCRIPTION, { partitions: [0], commit }, tracker)
  return { offsets, checkpoints: services.checkpoints, commitToBroker, runCheckpoint }
}

/** Returns the state of the broker and the store after one checkpoint. */
async function checkpointOnce({ recorded, afterCommit, ...state }) {
  const { offsets, checkpoints, commitToBroker, runCheckpoint } = createHarness(state)
  const setPosition = (position) => checkpoints.resetPositions(STREAM_ID, new Map([['0', String(position)]]))
  if (recorded !== undefined) await setPosition(recorded)
  const canContinue = await runCheckpoint(async (commits) => {
    await commitToBroker(commits)
    await afterCommit?.(setPosition)
  })
  const [stream] = await checkpoints.listStreams()
  return {
    canContinue,
    newEpoch: stream && (stream.lost ? 'with a gap' : 'without a gap'),
    committed: offsets.committed,
    recorded: Number((await checkpoints.getPositions(STREAM_ID)).get('0')),
  }
}

test('finished offsets are recorded and committed', async () => {
  expect(await checkpointOnce({ recorded: 2, committed: 2, finished: 5 })).toEqual({
    canContinue: true,
    recorded: 5,
    committed: 5,
  })
})

test('a crash between the record and the commit is not a gap', async () => {
  expect(await checkpointOnce({ recorded: 5, committed: 2, finished: 3 })).toEqual({
    canContinue: true,
    recorded: 5,
    committed: 3,
  })
})

test('nothing is committed if another owner advances the record first', async () => {
  const result = await checkpointOnce({
    recorded: 2,
    committed: 2,
    finished: 5,
    afterCommit: (setPosition) => setPosition(3),
  })
  expect(result).toEqual({ canContinue: true, recorded: 3, committed: 2 })
})

test('a new group commits its start offset, and starts an epoch only if that is not zero', async () => {
  expect(await checkpointOnce({})).toEqual({ canContinue: true, recorded: 0, committed: 0 })
  expect(await checkpointOnce({ low: 4 })).toEqual({
    canContinue: true,
    newEpoch: 'without a gap',
    recorded: 4,
    committed: 4,
  })
})

test.each([
  ['retention deleted unread messages', { low: 4, recorded: 2, committed: 2, finished: 8 }, 4],
  ['the topic was recreated', { high: 1, recorded: 5, committed: 5 }, 0],
  ['the group has no committed offset', { recorded: 5 }, 0],
  ['the store was restored', { recorded: 2, committed: 5 }, 5],
])('a gap is recorded when %s', async (_, state, resumeOffset) => {
  expect(await checkpointOnce(state)).toEqual({
    canContinue: false,
    newEpoch: 'with a gap',
    recorded: resumeOffset,
    committed: resumeOffset,
  })
})

test('a first owner that was revoked before it could commit causes no alarm', async () => {
  const { offsets, checkpoints, runCheckpoint } = createHarness({ finished: 5 })
  await runCheckpoint(async () => {})
  await runCheckpoint()
  expect(await checkpoints.listStreams()).toEqual([])
  expect(offsets.committed).toBe(5)
})

test('a first owner that resumes after its successor has advanced causes no alarm', async () => {
  const { offsets, checkpoints, runCheckpoint } = createHarness({ finished: 5 })
  await runCheckpoint(async () => offsets.committed ?? runCheckpoint())
  await runCheckpoint()
  expect(await checkpoints.listStreams()).toEqual([])
  expect(offsets.committed).toBe(5)
})
