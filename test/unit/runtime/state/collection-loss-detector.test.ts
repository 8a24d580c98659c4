import { expect, test, vi } from 'vitest'
import { postgres, view } from '../../../../actors/index.ts'
import { compileViews } from '../../../../actors/view/config.ts'
import { CollectionLossDetector } from '../../../../runtime/state/collection-loss-detector.ts'
import { createMemoryServices } from '../../../support/memory-services.ts'

const views = compileViews({
  views: [
    view('item', { version: 1 })
      .root('core', postgres('main'), {
        load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select('id as key'),
        dirty: (on) => [on('item').key('id')],
      })
      .output('items', { fields: ['core'] }),
  ],
})

test("a rebuild of the sentinel's key between a counter and its checkpoint is no loss", async () => {
  const services = createMemoryServices({ views })
  const { store, checkpoints } = services
  const location = { name: 'items', keyType: 'integer' }
  const checkInNewProcess = () => new CollectionLossDetector(services).checkAll()
  await checkInNewProcess()

  // Three processes write a counter, and their checkpoints are delayed. The third one finds no counter.
  const advancePosition = vi.spyOn(checkpoints, 'advancePosition').mockResolvedValue(false)
  await checkInNewProcess()
  await checkInNewProcess()
  const sentinel = await store.readSentinel(location)
  await store.updateSentinel(location, sentinel, { revision: 'rebuilt', counter: undefined })
  await checkInNewProcess()
  const [, secondCheckpoint] = advancePosition.mock.calls
  advancePosition.mockRestore()
  expect(await checkpoints.advancePosition(...secondCheckpoint)).toBe(true)

  await checkInNewProcess()
  expect(await checkpoints.listStreams()).toEqual([])
})
