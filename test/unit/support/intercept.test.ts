import { expect, test } from 'vitest'
import { intercept, interceptWrites } from '../../support/faults/intercept.ts'

test('intercept() wraps a method until it is restored', () => {
  const counter = {
    step: 10,
    add(value) {
      return value + this.step
    },
  }
  const restore = intercept(counter, 'add', (add, value) => [add(), add.withArguments(value * 2)])
  expect(counter.add(1)).toEqual([11, 12])
  restore()
  expect(counter.add(1)).toBe(11)
})

test('intercept() throws if the method does not exist', () => {
  expect(() => intercept(new Map(), 'fetch', () => {})).toThrow(
    'intercept(): member "fetch" of Map is undefined; expected a function.',
  )
})

test('interceptWrites() throws before the first write if a collection has no writeDocuments method', () => {
  const ports = { store: { getCollection: () => ({}) } }
  expect(() => interceptWrites(() => {})(ports, [{ outputs: [{}] }])).toThrow('member "writeDocuments"')
})
