import { expect, test } from 'vitest'
import { postgres, service, view } from '../../../../actors/index.ts'
import { compileViews } from '../../../../actors/view/config.ts'
import { product } from '../../../simulation/view.ts'
import { createMemoryServices, createTestSignal } from '../../../support/memory-services.ts'

const now = new Date(2000)
const row = { selling: true, suspended: false, opensAt: 1000, closesAt: 3000 }

/** Reads two live products. The second one's row in `sectionName` has a null key. */
function readWithNullKey(sectionName) {
  const readSections = async (_view, requests) => ({
    now,
    rows: requests.map(({ section, keys }) =>
      keys.map((key) => ({ ...row, key: section.name === sectionName && key === '2' ? null : key })),
    ),
  })
  const { sourceReader } = createMemoryServices({ views: [product], getDatabase: () => ({ readSections }) })
  return sourceReader.read(
    product,
    ['1', '2'].map((key) => ({ key, sections: product.allSections })),
    'urgent-rebuild',
  )
}

test('a row with a null key fails only its own product, and does not remove it', async () => {
  const results = await readWithNullKey('coupon')
  expect([results.get('1').now, results.get('1').error]).toEqual([now, undefined])
  expect(results.get('2').error).toMatchObject({ failedStage: 'load:coupon' })
})

test('a live product whose secondary source fails still requests the wake-up that ends its sale', async () => {
  const results = await readWithNullKey('rating')
  expect(results.get('2').error).toMatchObject({ failedStage: 'load:rating', wakeAt: new Date(row.closesAt) })
})

test.each([
  ['explanation', []],
  ['audit', [expect.objectContaining({ part: 'source warehouse of item' })]],
])('only an audit reports a secondary source as failing: %s', async (purpose, expectedFailures) => {
  const [item] = compileViews({
    views: [
      view('item', { version: 1 })
        .root('core', postgres('main'), {
          load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select('id as key'),
          dirty: (on) => [on('item').key('id')],
        })
        .one('stock', service('warehouse'), { load: () => Promise.reject(new Error('Rate limit exceeded.')) })
        .output('items', { fields: ['stock'] }),
    ],
  })
  const { sourceReader, health } = createMemoryServices({
    views: [item],
    signal: createTestSignal(),
    getDatabase: () => ({ readSections: async () => ({ now, rows: [[{ key: '1' }]] }) }),
  })
  const results = await sourceReader.read(item, [{ key: '1', sections: item.allSections }], purpose)
  expect(results.get('1').missing).toMatchObject({ source: 'warehouse' })
  expect(health.getFailures()).toEqual(expectedFailures)
})
