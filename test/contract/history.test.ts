import { randomUUID } from 'node:crypto'
import { afterAll, describe, expect, test } from 'vitest'
import { compileViews } from '../../actors/view/config.ts'
import { MemoryStore } from '../../runtime/adapters/memory/store.ts'
import { MongoStore } from '../../runtime/adapters/mongo/store.ts'
import { toHistoryEntries } from '../../runtime/history/history-entries.ts'
import { findLowestValue } from '../../runtime/history/lowest-value.ts'
import { servers } from '../support/cluster/servers.ts'
import { defineItemView } from '../support/fixtures/item-view.ts'

const options = { fields: ['price', 'seller'], history: { fields: ['price'] } }
const [view] = compileViews({ views: [defineItemView().output('items', options)] })
const [output] = view.outputs
const getDate = (dayOfMonth) => new Date(Date.UTC(2027, 0, dayOfMonth))

const stores = []
afterAll(() => Promise.all(stores.map((store) => store.close?.())))

describe.each([
  ['in-memory', () => new MemoryStore()],
  ['MongoDB', () => new MongoStore(servers.mongo, `t${randomUUID().slice(0, 8)}`)],
])('%s', (_, createStore) => {
  async function createHistory() {
    const store = createStore()
    stores.push(store)
    await store.prepare([view])
    const { log, entries } = store.getHistory(view, output)
    await entries.prepare()
    let expectedRevision = null
    const writeDocument = async (fields, { isReplacement = false, live = true } = {}) => {
      const stamp = { revision: randomUUID(), live, cause: 'test', writtenAt: new Date() }
      const writes = [{ key: '1', expectedRevision, stamp, fields, isReplacement }]
      expect((await store.getCollection(view, output).writeDocuments(writes)).size).toBe(0)
      expectedRevision = stamp.revision
    }
    const readChanges = async (position, isLast) => {
      const changes = []
      for await (const batch of log.follow(position)) {
        changes.push(...batch.changes)
        if (changes.some(isLast)) return { changes, position: batch.position }
      }
    }
    return { log, entries, writeDocument, readChanges }
  }

  const createEntry = (key, sequence, amount, at = getDate(sequence)) => ({
    format: 1,
    key,
    sequence: BigInt(sequence),
    at,
    cause: 'test',
    live: amount !== null,
    values: amount === null ? {} : { price: { amount } },
  })

  test('each change has the full values of its write, and only a change of a recorded field creates an entry', async () => {
    const { log, writeDocument, readChanges } = await createHistory()
    const createPrice = (amount) => ({ amount, note: 'long and unchanged '.repeat(50), exact: 2n ** 60n })
    const startPosition = await log.getEndPosition()
    await writeDocument({ price: createPrice(1), seller: 'a' }, { isReplacement: true })
    await writeDocument({ price: createPrice(2) })
    await writeDocument({ price: createPrice(2) })
    await writeDocument({ seller: 'b' })
    await writeDocument({ price: createPrice(2), seller: 'c' }, { isReplacement: true })
    await writeDocument({}, { isReplacement: true, live: false })
    await writeDocument({}, { isReplacement: true, live: false })
    await writeDocument({ price: createPrice(2), seller: 'c' }, { isReplacement: true })
    await writeDocument({ price: null })

    const { changes } = await readChanges(startPosition, ({ values }) => values.price === null)
    const expectedValues = [
      { price: createPrice(1) },
      { price: createPrice(2) },
      {},
      { price: createPrice(2) },
      { price: null },
    ]
    expect(
      toHistoryEntries(changes, new Map()).map(({ live, cause, values }) => ({ live, cause, values })),
    ).toEqual(expectedValues.map((values) => ({ live: 'price' in values, cause: 'test', values })))
  })

  test('following from a position returns exactly the later changes, repeatably', async () => {
    const { log, writeDocument, readChanges } = await createHistory()
    await writeDocument({ price: 1 }, { isReplacement: true })
    const startPosition = await log.getEndPosition()
    await writeDocument({ price: 2 })
    const first = await readChanges(startPosition, ({ values }) => values.price === 2)
    await writeDocument({ price: 3 })
    const second = await readChanges(first.position, ({ values }) => values.price === 3)
    const both = await readChanges(startPosition, ({ values }) => values.price === 3)
    expect(both.changes.map(({ values }) => values.price)).toEqual([2, 3])
    expect(both.changes).toEqual([...first.changes, ...second.changes])
    expect(both.changes[1].sequence).toBeGreaterThan(both.changes[0].sequence)
  })

  test('entries are deduplicated and ordered, regardless of the append order', async () => {
    const { entries } = await createHistory()
    const [a, b, c, other] = [
      createEntry('1', 1, 10),
      createEntry('1', 2, 20),
      createEntry('1', 10, 30),
      createEntry('2', 2, 40),
    ]
    await entries.append([c, a])
    await Promise.all([entries.append([a, b, other, c]), entries.append([b])])
    expect(await entries.list('1', { limit: 10 })).toEqual([c, b, a])
    expect(await entries.list('1', { before: 10n, limit: 1 })).toEqual([b])
    expect(Object.fromEntries(await entries.findLatest(['1', '2', '3'], 2n))).toEqual({ 1: b, 2: other })
  })

  test('the lowest value includes the value in effect at the start of the period, and no earlier one', async () => {
    const { entries } = await createHistory()
    const amounts = [5, 20, 30, null, 25]
    await entries.append(amounts.map((amount, index) => createEntry('1', 10 * (index + 1), amount)))
    const findLowestPrice = (since) => findLowestValue(entries, '1', 'price.amount', getDate(since))
    expect(await findLowestPrice(1)).toEqual({ value: 5, at: getDate(10) })
    expect(await findLowestPrice(20)).toEqual({ value: 20, at: getDate(20) })
    expect(await findLowestPrice(29)).toEqual({ value: 20, at: getDate(20) })
    expect(await findLowestPrice(45)).toEqual({ value: 25, at: getDate(50) })
    expect(await findLowestValue(entries, '2', 'price.amount', getDate(1))).toBeNull()
  })
})
