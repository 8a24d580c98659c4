import { expect, test } from 'vitest'
import { RecoveryScheduler } from '../../../../runtime/change-capture/recovery-scheduler.ts'
import { SourceCheckpointer } from '../../../../runtime/change-capture/source-checkpointer.ts'
import { TransactionWaiter } from '../../../../runtime/change-capture/transaction-waiter.ts'
import { intercept } from '../../../support/faults/intercept.ts'
import { source } from '../../../support/fixtures/item-view.ts'
import { createMemoryServices } from '../../../support/memory-services.ts'
import { silentEnvironment } from '../../../support/silent-environment.ts'

function createHarness() {
  const env = { ...silentEnvironment, sleep: async () => {} }
  const services = createMemoryServices({ env })
  const { checkpoints, sweeps } = services
  const database = { listActiveTransactions: async () => [], filterInvisibleTransactions: async () => [] }
  const waiter = new TransactionWaiter({ ...services, source, database, changeSource: {} })
  const recoveries = new RecoveryScheduler({ ...services, source, database, waiter })
  const checkpointer = new SourceCheckpointer({ ...services, source, recoveries })
  const verify = ({ coverage = 'item', layout = 'v1', gap = undefined, changes = [], ...options } = {}) =>
    checkpointer.verifyContinuity(
      { coverage, compare: async () => ({ layout, gap, changes }) },
      { initialCause: 'First epoch.', position: '10', ...options },
    )
  const getStream = async () => (await checkpoints.listStreams())[0]
  return { checkpoints, sweeps, recoveries, database, checkpointer, verify, getStream }
}

test('the first verification starts an epoch, and a changed layout alone does not', async () => {
  const { checkpointer, verify, getStream } = createHarness()
  expect(await verify({ gap: 'ignored, since nothing is stored.' })).toBeUndefined()
  const stream = await getStream()
  expect(stream).toMatchObject({ cause: 'First epoch.', lost: false })
  expect(await verify({ layout: 'v2', position: '20' })).toMatchObject({ position: '10' })
  expect(await checkpointer.readCheckpoint()).toEqual({ coverage: 'item', layout: 'v2', position: '10' })
  expect(await getStream()).toEqual(stream)
})

test('a changed coverage starts an epoch with no alarm', async () => {
  const { verify, getStream } = createHarness()
  await verify()
  expect(await verify({ coverage: 'item, price' })).toBeUndefined()
  expect(await getStream()).toMatchObject({ cause: 'The watched tables changed.', lost: false })
})

test('a gap is recorded before the checkpoint is replaced, and clears the stored commit', async () => {
  const { checkpoints, checkpointer, verify, getStream } = createHarness()
  await verify()
  await checkpointer.writeCursor({ commit: 'before the restore' })
  const restore = intercept(checkpoints, 'startEpoch', () => Promise.reject(new Error('injected failure')))
  await expect(verify({ gap: 'restored.', position: '5' })).rejects.toThrow('injected failure')
  expect(await checkpointer.readCheckpoint()).toMatchObject({ position: '10' })
  restore()
  await verify({ gap: 'restored.', position: '5' })
  expect(await getStream()).toMatchObject({ cause: 'Changes of "main" were lost: restored.', lost: true })
  expect(await checkpointer.readCheckpoint()).toMatchObject({ position: '5', commit: '' })
})

test('an epoch starts only after the active transactions have ended, and the checkpoint does not wait', async () => {
  const { recoveries, database, verify, getStream } = createHarness()
  let active = [1, 2]
  intercept(database, 'listActiveTransactions', async () => active)
  intercept(database, 'filterInvisibleTransactions', async (_, ids) =>
    ids.filter((id) => active.includes(id)),
  )
  await verify()
  active = [2, 3]
  expect(await verify()).toMatchObject({ position: '10' })
  expect([await getStream(), await recoveries.hasPending()]).toEqual([undefined, true])
  active = [3]
  await verify()
  expect([(await getStream()).cause, await recoveries.hasPending()]).toEqual(['First epoch.', false])
})

test('the sweep of a schema change is durable before the layout is written, and starts no epoch', async () => {
  const { sweeps, checkpointer, verify, getStream } = createHarness()
  await verify()
  const stream = await getStream()
  const changes = [{ view: 'item', section: 'price', cause: 'the type state changed.', isLoss: false }]
  const restore = intercept(sweeps, 'start', () => Promise.reject(new Error('injected failure')))
  await expect(verify({ layout: 'v2', changes })).rejects.toThrow('injected failure')
  expect(await checkpointer.readCheckpoint()).toMatchObject({ layout: 'v1' })
  restore()
  await verify({ layout: 'v2', changes })
  expect(await sweeps.find({})).toMatchObject([{ view: 'item', cause: 'schema-change', sections: ['price'] }])
  expect(await getStream()).toEqual(stream)
})

test('a delayed first verification does not move the position back', async () => {
  const { database, checkpointer, verify } = createHarness()
  const restore = intercept(database, 'listActiveTransactions', async () => {
    restore()
    await verify()
    await checkpointer.advancePosition('10', '30')
    return []
  })
  await verify()
  expect(await checkpointer.readCheckpoint()).toMatchObject({ position: '30' })
})

test('a period of unsafe capture is recorded as a gap when it ends', async () => {
  const { checkpointer, verify, getStream } = createHarness()
  await verify()
  await checkpointer.markUnsafe()
  await verify()
  expect(await getStream()).toMatchObject({
    cause: expect.stringContaining('temporarily omitted columns'),
    lost: true,
  })
  expect(await verify()).toMatchObject({ coverage: 'item' })
})
