import { describe, expect, test } from 'vitest'
import { createKeyComparator, parseKey, toKey } from '../../../../actors/core/key.ts'
import { DirtySet } from '../../../../actors/routing/dirty-set.ts'
import { getBoundRoute, itemView, toSectionSet } from '../../../support/fixtures/compiled-item-view.ts'

function routeChange(table, before, after) {
  const dirtySet = new DirtySet(itemView)
  for (const route of itemView.boundRoutes)
    if (route.table === table) dirtySet.add(route, { table, before, after })
  return dirtySet
}

describe('routing', () => {
  const row = { id: '1', name: 'a', listed: 't', ends_at: null, seller_id: '7', views: '0' }
  const getDirtyKeys = (before, after) => Object.fromEntries(routeChange('item', before, after).keys)
  const coreAndSeller = toSectionSet('core', 'seller')

  test('an update of an unwatched column dirties nothing', () => {
    expect(routeChange('item', row, { ...row, views: '1' }).isEmpty).toBe(true)
  })

  test('an update dirties only the sections that watch its column', () => {
    expect(getDirtyKeys(row, { ...row, seller_id: null })).toEqual({ 1: toSectionSet('seller') })
  })

  test('a column list filters neither inserts nor deletes', () => {
    expect([getDirtyKeys(undefined, row), getDirtyKeys(row, undefined)]).toEqual([
      { 1: coreAndSeller },
      { 1: coreAndSeller },
    ])
  })

  test('a row that moves dirties its old key and its new one', () => {
    expect(getDirtyKeys(row, { ...row, id: '2' })).toEqual({ 1: coreAndSeller, 2: coreAndSeller })
  })

  test('a column that the source did not send may have changed', () => {
    expect(getDirtyKeys({ id: '1' }, { id: '1' })).toEqual({ 1: coreAndSeller })
  })

  test('a shared row fans out by its old and its new value', () => {
    const { fanOuts, keys } = routeChange('seller', { id: '7', name: 'a' }, { id: '8', name: 'a' })
    expect([keys.size, fanOuts]).toEqual([
      0,
      new Map([[getBoundRoute('seller', 'seller'), new Set(['7', '8'])]]),
    ])
  })

  test('a null key belongs to no document', () => {
    expect(routeChange('price', undefined, { item_id: null }).isEmpty).toBe(true)
  })

  test.each([
    ['a truncate', undefined, undefined],
    ['a delete without its key', { amount: '1' }, undefined],
    ['an update without its old key', { amount: '1' }, { item_id: '1' }],
  ])('%s is unroutable', (_, before, after) => {
    expect([...routeChange('price', before, after).unroutableTables]).toEqual(['price'])
  })
})

describe('a key', () => {
  test.each([
    ['integer', '+007', '7'],
    ['integer', '-0', '0'],
    ['integer', 7, '7'],
    ['integer', '9223372036854775807', '9223372036854775807'],
    ['integer', -(2n ** 63n), '-9223372036854775808'],
    ['uuid', 'ABCDEF00-0000-0000-0000-000000000000', 'abcdef00-0000-0000-0000-000000000000'],
    ['text', ' 007 🍎', ' 007 🍎'],
  ])('of type %s: %s has the canonical form %s', (type, value, key) => {
    expect(parseKey(type, value)).toBe(key)
  })

  test.each([
    ...['9223372036854775808', '', ' 1', '1\n', '1.0', '1e3', '0x10', 2 ** 53, 1.5, null].map((value) => [
      'integer',
      value,
    ]),
    ['uuid', 'abcdef00000000000000000000000000'],
    ['text', 'nul\0'],
    ['text', '\ud83c'],
  ])('of type %s cannot be %j', (type, value) => {
    expect(toKey(type, value)).toBeUndefined()
    expect(() => parseKey(type, value)).toThrow(/^The key .* must be /)
  })

  test('sorts exactly above 2^53', () => {
    const keys = ['-10', '9', '10', '9007199254740992', '9007199254740993']
    expect(keys.toReversed().sort(createKeyComparator('integer'))).toEqual(keys)
  })
})
