import { expect, test } from 'vitest'
import { parseTransactionId } from '../../../../runtime/adapters/postgres/transaction-id.ts'

test("a decoder's transaction id is truncated to 32 bits", () => {
  expect([2 ** 32 + 5, '5', -1].map(parseTransactionId)).toEqual([5, 5, 2 ** 32 - 1])
})

test('a transaction id that is not an integer is rejected', () => {
  expect(() => parseTransactionId('soon')).toThrow('is "soon"; expected an integer')
})
