import { expect, test } from 'vitest'
import { MonotonicityChecker } from '../../soak/monotonicity-checker.ts'

function findViolations(output, key, [fullDocument, ...updates]) {
  const checker = new MonotonicityChecker()
  const event = { ns: { coll: output }, documentKey: { _id: key } }
  checker.checkChangeEvent({ ...event, fullDocument })
  for (const updatedFields of updates)
    checker.checkChangeEvent({ ...event, updateDescription: { updatedFields } })
  return checker.violations
}

const LIVE = { _thor: { live: true } }
const REMOVED = { _thor: { live: false } }

test.each([
  [
    'products',
    101,
    [{ brand: '10' }, REMOVED, { brand: '9' }],
    'products/101: brand decreased from 10 to 9.',
  ],
  ['products', 1, [LIVE, REMOVED], 'products/1 was removed, although it is always live.'],
  [
    'products',
    1,
    [{ delivery: { fee: 2 } }, { 'delivery.fee': 1 }],
    'products/1: fee decreased from 2 to 1.',
  ],
  [
    'product_stats',
    1,
    [{ views: 2n }, { views: 2n }, { views: 1n }],
    'product_stats/1: views decreased from 2 to 1.',
  ],
  [
    'product_index',
    -1,
    [REMOVED, LIVE, REMOVED, LIVE],
    'product_index/-1 became live again after its removal.',
  ],
])('MonotonicityChecker reports a regression in %s', (output, key, writes, expectedViolation) => {
  expect(findViolations(output, key, writes)).toEqual([expectedViolation])
})
