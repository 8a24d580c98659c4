import { describe, expect, test } from 'vitest'
import { hashFieldValue } from '../../../../actors/core/hash-field-value.ts'
import { planRebuild } from '../../../../actors/document/plan.ts'
import { RebuildError } from '../../../../actors/document/rebuild-error.ts'
import { composeFailure, composeWrite } from '../../../../actors/document/write.ts'
import { getSectionNames } from '../../../../actors/view/view.ts'
import { createStamp, itemView, toSectionSet } from '../../../support/fixtures/compiled-item-view.ts'

const NOW = new Date(1000)
const ATTEMPT = {
  key: '1',
  revision: 'next',
  cause: 'signal',
  writtenAt: NOW,
  sourceTime: NOW,
  isRetry: false,
}
const storedStamp = createStamp('a')

const getOutputPlan = (dirty, previous) =>
  planRebuild(itemView, toSectionSet(dirty), [previous, storedStamp]).outputPlans[0]

function buildWrite(dirty, previous, { core = {}, price = {}, rows = {}, missing = undefined } = {}) {
  const rowsBySection = {
    core: [{ name: 'apples', listed: true, ends_at: null, ...core }],
    price: [{ amount: 5, until: null, ...price }],
    seller: [{ name: 'farm' }],
    ...rows,
  }
  const readResult = { now: NOW, rows: new Map(Object.entries(rowsBySection)), missing }
  return composeWrite(itemView, getOutputPlan(dirty, previous), readResult, ATTEMPT)
}

describe('a plan', () => {
  const summarizePlan = (dirty, stamps) => {
    const { outputPlans, sections: read } = planRebuild(itemView, toSectionSet(dirty), stamps)
    const writes = outputPlans.map(({ output, isFull, fields }) => [
      output.name,
      isFull ? 'full' : fields.map(({ name }) => name),
    ])
    return { read: getSectionNames(itemView, read), ...Object.fromEntries(writes) }
  }

  test('sets the fields that depend on a section, and reads their inputs and those of liveness', () => {
    expect(summarizePlan('price', [storedStamp, storedStamp])).toEqual({
      read: ['core', 'price', 'seller'],
      items: ['amount'],
      labels: ['label'],
    })
  })

  test('reads no unrelated section', () => {
    const view = { ...itemView, outputs: [itemView.outputs[0]] }
    expect(planRebuild(view, toSectionSet('price'), [storedStamp]).sections).toBe(
      toSectionSet('core', 'price'),
    )
  })

  test('is full for every output when an input of liveness is dirty', () => {
    expect(summarizePlan('core', [storedStamp, storedStamp])).toMatchObject({ items: 'full', labels: 'full' })
  })

  test.each([
    ['absent', null],
    ['a tombstone', createStamp('a', { live: false })],
    ['owed', createStamp('a', { owed: { state: 'dead' } })],
    ['of another definition', createStamp('a', { definition: 'other' })],
    ['of another format', createStamp('a', { format: 2 })],
  ])('is full for a document that is %s', (_, stamp) => {
    expect(summarizePlan('price', [stamp, storedStamp])).toMatchObject({ items: 'full', labels: ['label'] })
  })
})

describe('a write', () => {
  test('inserts a missing document as a replacement', () => {
    expect(buildWrite('price', null)).toMatchObject({
      expectedRevision: null,
      isReplacement: true,
      changed: ['name', 'amount', 'seller'],
    })
  })

  test('sets only the affected fields, conditional on the previous revision', () => {
    const { fields, ...rest } = buildWrite('price', buildWrite('price', null).stamp, { price: { amount: 6 } })
    expect(fields).toEqual({ amount: 6 })
    expect(rest).toMatchObject({ expectedRevision: 'next', isReplacement: false, changed: ['amount'] })
  })

  test('advances the revision although nothing changed', () => {
    const previous = { ...buildWrite('price', null).stamp, revision: 'a' }
    expect(buildWrite('price', previous)).toMatchObject({
      expectedRevision: 'a',
      stamp: { revision: 'next' },
      changed: [],
    })
  })

  test.each([
    ['its root row is deleted', { rows: { core: [] } }],
    ['a partial rebuild finds it no longer live', { core: { listed: false } }],
  ])('leaves a tombstone with no content when %s', (_, readResult) => {
    const { fields, isReplacement, stamp } = buildWrite('price', storedStamp, readResult)
    expect({ fields, isReplacement }).toEqual({ fields: {}, isReplacement: true })
    expect(stamp).toMatchObject({ live: false, expiresAt: new Date(+NOW + 7 * 86_400_000) })
  })

  test('a partial rebuild never postpones a wake-up, and a full one resets it', () => {
    const stampWithWakeUp = createStamp('a', { wakeAt: new Date(5000) })
    const getWakeAtMs = (dirty, until) =>
      +buildWrite(dirty, stampWithWakeUp, { price: { until: new Date(until) } }).stamp.wakeAt
    expect([getWakeAtMs('price', 2000), getWakeAtMs('price', 9000), getWakeAtMs('core', 9000)]).toEqual([
      2000, 5000, 9000,
    ])
  })

  test('with an unavailable source, writes the other fields and marks the document owed', () => {
    const { fields, isReplacement, stamp } = buildWrite('core', storedStamp, {
      missing: { sections: toSectionSet('price'), source: 'far' },
    })
    expect([Object.keys(fields), isReplacement]).toEqual([['name', 'seller'], false])
    expect(stamp.owed).toEqual({ state: 'waiting', source: 'far' })
  })

  test('keeps the document live if a source of liveness is unavailable', () => {
    const readResult = { rows: { core: [] }, missing: { sections: toSectionSet('core'), source: 'far' } }
    expect(buildWrite('core', storedStamp, readResult)).toMatchObject({
      isReplacement: false,
      stamp: { live: true, owed: { state: 'waiting' } },
    })
  })

  test.each([
    ['a bigint that overflows int64', { price: { amount: 2n ** 64n + 5n } }, 'compute:amount'],
    ['two rows in a one() section', { rows: { seller: [{}, {}] } }, 'load:seller'],
    ["the user's code", { price: { until: new Date(Number.NaN) } }, 'compute:amount'],
  ])('fails at %s, and reports the failed stage', (_, readResult, failedStage) => {
    expect(() => buildWrite('core', storedStamp, readResult)).toThrow(
      expect.objectContaining({ failedStage }),
    )
  })
})

describe('a failure', () => {
  const buildFailure = (previous, isRetry) =>
    composeFailure(
      getOutputPlan('price', previous),
      new RebuildError('load', 'price', 'no'),
      { ...ATTEMPT, isRetry },
      2,
    )

  test('keeps the content, and keeps a tombstone from expiring', () => {
    const failureWrite = buildFailure(createStamp('a', { live: false, expiresAt: NOW }), false)
    expect(failureWrite).toMatchObject({
      expectedRevision: 'a',
      isReplacement: false,
      stamp: { revision: 'next', expiresAt: undefined },
    })
    expect(failureWrite.fields).toEqual({})
  })

  test('becomes a dead letter only through failed retries', () => {
    let stamp = storedStamp
    const states = [false, false, true, false, true].map((isRetry) => {
      stamp = buildFailure(stamp, isRetry).stamp
      return stamp.owed.state
    })
    expect(states).toEqual(['retrying', 'retrying', 'retrying', 'retrying', 'dead'])
  })

  test('is cleared by the next success, which is full', () => {
    expect(buildWrite('seller', buildFailure(storedStamp, false).stamp)).toMatchObject({
      isReplacement: true,
      stamp: { owed: undefined },
    })
  })
})

describe('a digest', () => {
  test('distinguishes values that differ in type, order or nesting, and fits an int32', () => {
    const values = [
      null,
      false,
      true,
      0,
      1,
      1.5,
      '',
      '1',
      [],
      [1, 2],
      [2, 1],
      [[1], 2],
      [[1, 2]],
      { a: 1 },
      { b: 1 },
      NOW,
    ]
    const digests = values.map((value) => hashFieldValue(value))
    expect(new Set(digests).size).toBe(values.length)
    expect(structuredClone(values).map((value) => hashFieldValue(value) | 0)).toEqual(digests)
  })

  const cycle = []
  cycle.push(cycle)
  test.each([
    ['a bigint past int64', 2n ** 63n],
    ['a function', () => {}],
    ['a promise', Promise.resolve()],
    ['a set', new Set([1])],
    ['an invalid date', new Date(Number.NaN)],
    ['a cycle', cycle],
  ])('rejects %s, which the driver would corrupt', (_, value) => {
    expect(() => hashFieldValue({ deep: [value] })).toThrow()
  })
})
