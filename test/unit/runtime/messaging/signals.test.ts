import * as fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { DirtySet } from '../../../../actors/routing/dirty-set.ts'
import { assignSticky, getPartition } from '../../../../runtime/base/partitioning.ts'
import { OffsetTracker } from '../../../../runtime/messaging/offset-tracker.ts'
import { decodeSignals, encodeSignals } from '../../../../runtime/messaging/signal-codec.ts'
import { itemView, toSectionSet } from '../../../support/fixtures/compiled-item-view.ts'

const createRange = (length) => Array.from({ length }, (_, index) => index)

describe('the signal format', () => {
  const RECORD_JSON = '{"format":1,"view":"item","sections":["price"],"at":5,"keys":["1","9007199254740993"]}'

  test('is fixed, and so is the hash, since other versions share the topic', () => {
    const dirtySet = new DirtySet(itemView)
    for (const key of ['1', '9007199254740993']) dirtySet.addKey(key, toSectionSet('price'))
    expect(encodeSignals(dirtySet, 5, 1)).toEqual([{ partition: 0, value: Buffer.from(RECORD_JSON) }])
    // The check value of CRC-32.
    expect(getPartition('123456789', 4096)).toBe(0xcbf43926 % 4096)
  })

  test('carries each key once, to its partition, with its own sections, in bounded records', () => {
    const dirtySet = new DirtySet(itemView)
    for (const key of createRange(20_000)) dirtySet.addKey(String(key), BigInt(1 + (key % 3)))
    const records = encodeSignals(dirtySet, 5, 4)
    const decoded = records.flatMap(({ partition, value }) => {
      const record = decodeSignals(value)
      expect(value.length).toBeLessThan(8200)
      expect(record.keys.every((key) => getPartition(key, 4) === partition)).toBe(true)
      return record.keys.map((key) => `${key}:${toSectionSet(...record.sections)}`)
    })
    expect(decoded.sort()).toEqual([...dirtySet.keys].map(([key, dirty]) => `${key}:${dirty}`).sort())
    expect(records.length).toBeLessThan(40)
  })

  test.each([
    ['another format', RECORD_JSON.replace('"format":1', '"format":2'), 'format'],
    ['a key as a number, which may have been rounded', RECORD_JSON.replace('"1"', '1'), 'keys'],
    ['a truncated record', RECORD_JSON.slice(0, 20), 'JSON'],
    ['no value', null, 'Invalid signal record'],
  ])('rejects %s', (_, text, cause) => {
    expect(() => decodeSignals(text && Buffer.from(text))).toThrow(cause)
  })

  test('a section of another definition means all of them', () => {
    expect(toSectionSet('price', 'unknown')).toBe(itemView.allSections)
  })
})

describe('sticky assignment', () => {
  test('is complete and even, whatever the previous assignment', async () => {
    const claims = fc.array(fc.uniqueArray(fc.nat(24)), { minLength: 1, maxLength: 8 })
    const assertBalanced = (previous, count) => {
      const assignment = [
        ...assignSticky(
          new Map(previous.map((owned, member) => [`m${member}`, owned])),
          createRange(count),
        ).values(),
      ]
      const sizes = assignment.map(({ length }) => length)
      expect(assignment.flat().sort((a, b) => a - b)).toEqual(createRange(count))
      expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThan(2)
    }
    await fc.assert(fc.property(claims, fc.nat(20), assertBalanced), { seed: 1 })
  })

  test('a member that joins gets its quota, and nothing else moves', () => {
    const assignment = assignSticky(
      new Map(Object.entries({ a: [], b: [1, 3, 5], c: [0, 2, 4, 6] })),
      createRange(7),
    )
    expect(Object.fromEntries(assignment)).toEqual({ a: [5, 6], b: [1, 3], c: [0, 2, 4] })
  })

  test('a member that leaves moves only its own partitions', () => {
    const assignment = assignSticky(new Map(Object.entries({ a: [4, 5], b: [1, 3] })), createRange(6))
    expect(Object.fromEntries(assignment)).toEqual({ a: [4, 5, 0], b: [1, 3, 2] })
  })
})

describe('OffsetTracker', () => {
  test('a later message that finishes first moves nothing', () => {
    const tracker = new OffsetTracker()
    const [first, second, third] = [5, 6, 9].map((offset) => tracker.hold(0, offset))
    second()
    expect(tracker.getCommittableOffset(0)).toBe(5)
    first()
    expect([tracker.getCommittableOffset(0), tracker.isDrained]).toEqual([9, false])
    third()
    expect([tracker.getCommittableOffset(0), tracker.isDrained]).toEqual([10, true])
  })

  test('a message held twice is unfinished until both end, however often one does', () => {
    const tracker = new OffsetTracker()
    const [first] = [5, 5].map((offset) => tracker.hold(0, offset))
    first()
    first()
    expect(tracker.getCommittableOffset(0)).toBe(5)
  })

  test('one partition does not block another, and an unread one has no position', () => {
    const tracker = new OffsetTracker()
    tracker.hold(0, 5)
    tracker.hold(1, 7)()
    expect([0, 1, 2].map((partition) => tracker.getCommittableOffset(partition))).toEqual([5, 8, undefined])
  })
})
