import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { getSortKey } from '../../../../actors/core/sort-key.ts'

const MAX_SCALE = 40
const compare = (a, b) => Number(a > b) - Number(a < b)

/** Few distinct digits, so that two values often share a prefix. */
const digits = fc.string({
  unit: fc.constantFrom('0', '1', '9'),
  minLength: 1,
  maxLength: MAX_SCALE,
  size: 'small',
})
const decimal = fc
  .tuple(fc.constantFrom('', '-'), digits, fc.option(digits))
  .map(([sign, integer, fraction]) => ({
    text: `${sign}${integer}${fraction ? `.${fraction}` : ''}`,
    scaled: BigInt(`${sign}${integer}${(fraction ?? '').padEnd(MAX_SCALE, '0')}`),
  }))
  .filter(({ text, scaled }) => scaled !== 0n || !text.startsWith('-'))

test('sort keys are in the reverse order of their decimals, and equal for equal values', async () => {
  const property = fc.property(decimal, decimal, (a, b) => {
    expect(compare(getSortKey(b.text), getSortKey(a.text))).toBe(compare(a.scaled, b.scaled))
  })
  await fc.assert(property, { seed: 1, numRuns: 5000 })
})

test('the stored keys have fixed values', () => {
  expect(['019.90', '-19.9', '-Infinity', null].map(getSortKey)).toEqual([
    '099999997800:',
    '100000002199',
    '2',
    '3',
  ])
})

test.each(['', '1.', '.5', '1e5', '+1', '1\n', '2024-02-29', 'NaN', 5, 5n, true])(
  '%o has no sort key',
  (value) => {
    expect(getSortKey(value)).toBeUndefined()
  },
)
