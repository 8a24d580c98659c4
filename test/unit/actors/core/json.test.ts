import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { parseJson } from '../../../../actors/core/json.ts'

const INT64_MAX = '9223372036854775807'

test.each([
  ['9007199254740991', 9007199254740991],
  ['-9007199254740993', '-9007199254740993'],
  ['0.10000000000000000001', '0.10000000000000000001'],
  ['0.10000000000000000000', 0.1],
  ['0.00000000000000000000', 0],
  ['1.5E3', 1500],
  ['1e400', '1e400'],
  ['-1e-400', '-1e-400'],
])('%s is parsed as %j at any position', (literal, expected) => {
  expect(parseJson(literal)).toBe(expected)
  expect(parseJson(`[${literal}]`)).toEqual([expected])
  expect(parseJson(`[0,${literal}]`)).toEqual([0, expected])
  expect(parseJson(`{"a":${literal}}`)).toEqual({ a: expected })
  expect(parseJson(`{"a":\n\t${literal}}`)).toEqual({ a: expected })
})

test('digits inside strings are unchanged', async () => {
  const text = fc.string({ unit: fc.constantFrom(INT64_MAX, '1e400', ...'"\\:,[ -') })
  const property = fc.property(text, (value) => {
    const quoted = JSON.stringify(value)
    expect(parseJson(`{${quoted}:[${quoted},${INT64_MAX}]}`)).toEqual({ [value]: [value, INT64_MAX] })
  })
  await fc.assert(property, { seed: 1, numRuns: 300 })
})

test('deep nesting does not overflow the stack', () => {
  const depth = 100_000
  let value = parseJson('['.repeat(depth) + INT64_MAX + ']'.repeat(depth))
  for (let level = 0; level < depth; level++) value = value[0]
  expect(value).toBe(INT64_MAX)
})

// In quadratic time, this input exceeds the test's timeout.
test('a number with a long run of zeros is parsed in linear time', () => {
  const literal = `0.1${'0'.repeat(1_000_000)}1`
  expect(parseJson(literal)).toBe(literal)
})
