import * as fc from 'fast-check'
import { BSON } from 'mongodb'
import { expect, test } from 'vitest'
import { compareFields } from '../../../../actors/document/compare-fields.ts'
import { BSON_OPTIONS, decodeDocument, toEncodable } from '../../../../runtime/adapters/mongo/encoding.ts'

test('reports differences by path, and compares types strictly', () => {
  const stored = { price: { sale: 1, list: 2 }, tags: ['a'], no: 1, at: new Date(1), removed: null }
  const fresh = { price: { list: 2, sale: 3 }, tags: ['a', 'b'], no: 1n, at: new Date(2) }
  expect(compareFields(stored, fresh)).toEqual([
    { path: ['price', 'sale'], stored: 1, fresh: 3 },
    { path: ['tags'], stored: ['a'], fresh: ['a', 'b'] },
    { path: ['no'], stored: 1, fresh: 1n },
    { path: ['at'], stored: new Date(1), fresh: new Date(2) },
    { path: ['removed'], stored: null, fresh: undefined },
  ])
})

test('every value equals the result of its BSON round trip', async () => {
  const value = fc.anything({
    key: fc.stringMatching(/^[a-z$.]{1,4}$/),
    values: [
      fc.double(),
      fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }),
      fc.date({ noInvalidDate: true }),
      fc.uint8Array(),
      fc.constantFrom(undefined, null, true, '', '한\ud800글', '🍎'),
    ],
  })
  const property = fc.property(value, (field) => {
    const stored = decodeDocument(Buffer.from(BSON.serialize(toEncodable({ field }), BSON_OPTIONS)))
    expect(compareFields(stored, { field })).toEqual([])
  })
  await fc.assert(property, { seed: 1, numRuns: 500 })
})
