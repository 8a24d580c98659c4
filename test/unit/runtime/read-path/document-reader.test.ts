import { expect, test, vi } from 'vitest'
import { DocumentReader } from '../../../../runtime/read-path/document-reader.ts'
import { createStamp, itemView, views } from '../../../support/fixtures/compiled-item-view.ts'
import { createManualClock, createMemoryServices } from '../../../support/memory-services.ts'

const [output] = itemView.outputs

test('a reader that bypassed the shared cache does not return to an entry whose invalidation is pending', async () => {
  const env = createManualClock()
  const services = createMemoryServices({ env, views })
  const { store, cache, sharedCache } = services
  const reader = new DocumentReader(services)
  const readName = async () => JSON.parse((await reader.readDocument(output, '1')).toBuffer()).name
  const writeName = (name, expectedRevision) =>
    store
      .getCollection(itemView, output)
      .writeDocuments([
        { key: '1', expectedRevision, stamp: createStamp(name), fields: { name }, isReplacement: true },
      ])
  await sharedCache.invalidateAll()
  await writeName('old', null)
  const fillSpy = vi.spyOn(cache, 'fillEntries')
  expect(await readName()).toBe('old')
  await vi.waitFor(() => expect(fillSpy).toHaveBeenCalled())

  await writeName('new', 'old')
  const outage = vi.spyOn(sharedCache, 'epoch', 'get').mockReturnValue(undefined)
  env.nowMs += 1000
  expect(await readName()).toBe('new')
  outage.mockRestore()
  env.nowMs += 1000
  expect(await readName()).toBe('new')
})
