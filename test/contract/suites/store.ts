import { beforeEach, describe, expect, test } from 'vitest'
import { createStamp, itemView } from '../../support/fixtures/compiled-item-view.ts'
import { createUniqueName } from './helpers.ts'

export const createWrite = (
  key,
  expectedRevision,
  revision,
  fields = {},
  { isReplacement = true, ...stamp } = {},
) => ({
  key,
  expectedRevision,
  stamp: createStamp(revision, stamp),
  fields,
  isReplacement,
  changed: [],
})

/** Creates a collection with a unique name. */
export async function createCollection(store, keyType = 'integer') {
  const output = { ...itemView.outputs[0], name: createUniqueName() }
  const view = { ...itemView, keyType, outputs: [output] }
  await store.prepare([view])
  return { name: output.name, documents: store.getCollection(view, output) }
}

export function describeStoreContract(getStore) {
  describe('a collection', () => {
    let documents
    const readFields = async (key) => (await documents.readDocuments([key])).get(key)?.fields
    const insertDocument = (key, fields?, stamp?) =>
      documents.writeDocuments([createWrite(key, null, 'a', fields, stamp)])
    beforeEach(async () => {
      documents = (await createCollection(getStore())).documents
    })

    test('inserts once, and a second insert is a conflict', async () => {
      expect(await insertDocument('1', { name: 'first' })).toEqual(new Map())
      expect(await documents.writeDocuments([createWrite('1', null, 'b', { name: 'second' })])).toEqual(
        new Map([['1', 'conflict']]),
      )
      expect(await documents.readDocuments(['1', '2'])).toEqual(
        new Map([['1', { stamp: createStamp('a'), fields: { name: 'first' } }]]),
      )
      expect(await documents.readStamps(['1', '2'])).toEqual(new Map([['1', createStamp('a')]]))
    })

    test('samples and counts only the live documents', async () => {
      expect([await documents.sampleLiveKeys(5), await documents.estimateLiveCount()]).toEqual([[], 0])
      for (const key of ['1', '2', '3']) await insertDocument(key)
      await insertDocument('4', {}, { live: false })
      expect((await documents.sampleLiveKeys(5)).sort()).toEqual(['1', '2', '3'])
      expect(await documents.sampleLiveKeys(2)).toHaveLength(2)
      expect(await documents.estimateLiveCount()).toBe(3)
    })

    test('reports each failed compare-and-set, and applies the rest of the batch', async () => {
      await documents.writeDocuments(
        ['1', '2', '3'].map((key) => createWrite(key, null, 'a', { name: 'old' })),
      )
      const rejections = await documents.writeDocuments([
        createWrite('1', 'stale', 'b', { name: 'new' }),
        createWrite('2', 'a', 'b', { name: 'new' }),
        createWrite('3', 'stale', 'b', { name: 'new' }, { isReplacement: false }),
      ])
      expect(Object.fromEntries(rejections)).toEqual({ 1: 'conflict', 3: 'conflict' })
      expect(await Promise.all(['1', '2', '3'].map(readFields))).toEqual([
        { name: 'old' },
        { name: 'new' },
        { name: 'old' },
      ])
    })

    test('applies exactly one of several concurrent writes that expect the same revision', async () => {
      await insertDocument('1')
      const revisions = ['b', 'c', 'd', 'e']
      const rejections = await Promise.all(
        revisions.map((revision) => documents.writeDocuments([createWrite('1', 'a', revision)])),
      )
      const winners = revisions.filter((_, index) => rejections[index].size === 0)
      expect(winners).toEqual([(await documents.readStamps(['1'])).get('1').revision])
    })

    test('never upserts: a write to a deleted document creates nothing', async () => {
      const writes = [
        createWrite('1', 'a', 'b', { name: 'x' }, { isReplacement: false }),
        createWrite('2', 'a', 'b'),
      ]
      expect(Object.fromEntries(await documents.writeDocuments(writes))).toEqual({
        1: 'conflict',
        2: 'conflict',
      })
      expect(await documents.readDocuments(['1', '2'])).toEqual(new Map())
    })

    test('a partial write sets only its fields, and a replacement removes the others', async () => {
      await insertDocument('1', { name: 'x', seller: { name: 'm', grade: 1 } }, { wakeAt: new Date(5) })
      await documents.writeDocuments([
        createWrite('1', 'a', 'b', { seller: { name: 'n' } }, { isReplacement: false }),
      ])
      expect((await documents.readDocuments(['1'])).get('1')).toEqual({
        stamp: createStamp('b'),
        fields: { name: 'x', seller: { name: 'n' } },
      })
      await documents.writeDocuments([createWrite('1', 'b', 'c', {}, { live: false })])
      expect(await readFields('1')).toEqual({})
    })

    test('round-trips values: int64 as bigint at any magnitude, and undefined as absent', async () => {
      const value = {
        small: 5n,
        large: 2n ** 63n - 1n,
        numbers: [1, 2 ** 40, 0.1],
        at: new Date('2027-01-04T01:02:03.004Z'),
        bytes: Buffer.from([0, 255]),
        text: '$사과 🍎',
        json: { $set: 1, 'a.b': null },
      }
      await insertDocument('1', { inserted: { ...value, absent: undefined } })
      expect(
        await documents.writeDocuments([
          createWrite('1', 'a', 'b', { updated: value }, { isReplacement: false }),
        ]),
      ).toEqual(new Map())
      expect(await readFields('1')).toStrictEqual({ inserted: value, updated: value })
    })

    test('rejects only the documents that are too large or cannot be encoded', async () => {
      const rejections = await documents.writeDocuments([
        createWrite('1', null, 'a', { name: 'x'.repeat(18 << 20) }),
        createWrite('2', null, 'a', { name: 'fine' }),
        createWrite('3', null, 'a', { json: { 'nul\0': 1 } }),
      ])
      expect(Object.fromEntries(rejections)).toEqual({ 1: expect.any(Error), 3: expect.any(Error) })
      expect([...(await documents.readDocuments(['1', '2', '3'])).keys()]).toEqual(['2'])
    })

    test('marks documents owed at any revision, keeps their fields and clears their expiry', async () => {
      await insertDocument('1', { name: 'x' }, { expiresAt: new Date('2999-01-01') })
      await documents.markOwed(['1', '2'], 'b')
      const stamp = createStamp('b', { owed: { state: 'retrying' } })
      expect(await documents.readDocuments(['1', '2'])).toEqual(
        new Map([['1', { stamp, fields: { name: 'x' } }]]),
      )
    })

    test('scans integer keys in numeric order within bounds, exactly over the int64 range', async () => {
      const keys = ['-9223372036854775808', '2', '10', '9007199254740992', '9007199254740993']
      await documents.writeDocuments(keys.toReversed().map((key) => createWrite(key, null, 'a')))
      expect(await documents.scanKeys({ limit: 10 })).toEqual(keys)
      expect(await documents.scanKeys({ after: '2', limit: 2 })).toEqual(keys.slice(2, 4))
      expect(await documents.scanKeys({ from: '2', to: '9007199254740992', limit: 10 })).toEqual(
        keys.slice(1, 4),
      )
    })

    test('scans text keys by their UTF-8 bytes', async () => {
      const { documents } = await createCollection(getStore(), 'text')
      const keys = ['$a', '10', '2', 'Z', 'a', '\uffee', '🍎']
      await documents.writeDocuments(keys.toReversed().map((key) => createWrite(key, null, 'a')))
      expect(await documents.scanKeys({ limit: 10 })).toEqual(keys)
    })

    test('scans due documents earliest first, and owed documents by state, source and cause', async () => {
      const createDeadMarker = (cause) => ({ owed: { state: 'dead', failure: { cause } } })
      const createWaitingMarker = (source) => ({ owed: { state: 'waiting', source } })
      const wakeUps = [20, 10, 21].map((ms) => ({ wakeAt: new Date(ms) }))
      const stamps = [
        ...wakeUps,
        createDeadMarker('x'),
        createDeadMarker('y'),
        createDeadMarker('x'),
        createWaitingMarker('p'),
        createWaitingMarker('q'),
      ]
      await documents.writeDocuments(
        stamps.map((stamp, key) => createWrite(String(key), null, 'a', {}, stamp)),
      )
      expect(await documents.scanKeys({ dueBy: new Date(20), limit: 10 })).toEqual(['1', '0'])
      expect(await documents.scanKeys({ owed: 'dead', after: '3', limit: 10 })).toEqual(['4', '5'])
      expect(await documents.scanKeys({ owed: 'dead', cause: 'x', limit: 10 })).toEqual(['3', '5'])
      expect(await documents.scanKeys({ owed: 'waiting', source: 'q', limit: 10 })).toEqual(['7'])
      expect(Object.fromEntries(await documents.countDeadLettersByCause())).toEqual({ x: 2, y: 1 })
    })

    test('accepts empty batches', async () => {
      await documents.markOwed([], 'a')
      for (const method of ['writeDocuments', 'readDocuments', 'readStamps'])
        expect(await documents[method]([])).toEqual(new Map())
    })
  })

  describe('a record collection', () => {
    let records
    beforeEach(async () => {
      records = getStore().records.pins
      await records.remove((await records.find()).map(({ id }) => ({ id })))
    })

    test('applies `initial` only on insert, and `set` takes precedence', async () => {
      await records.upsert([{ id: 'a', set: { n: 1 }, initial: { n: 0, first: 1 } }])
      expect(await records.find()).toEqual([{ id: 'a', n: 1, first: 1 }])
      await records.upsert([
        { id: 'a', set: { n: 2 }, initial: { first: 2 } },
        { id: 'b', set: {} },
      ])
      expect(await records.find()).toEqual([{ id: 'a', n: 2, first: 1 }, { id: 'b' }])
    })

    test('finds by equality, in the order of the ids, up to a limit', async () => {
      await records.upsert([
        { id: '🍎', set: { job: 'x', at: new Date(1) } },
        { id: '\uffee', set: { job: 'x' } },
        { id: 'a', set: { job: null } },
      ])
      const findIds = async (...query) => (await records.find(...query)).map(({ id }) => id)
      expect(await findIds({ job: 'x' })).toEqual(['\uffee', '🍎'])
      expect(await findIds({ job: null })).toEqual(['a'])
      expect(await findIds({ at: new Date(1) })).toEqual(['🍎'])
      expect(await findIds({ at: null })).toEqual(['a', '\uffee'])
      expect(await findIds({}, 1)).toEqual(['a'])
    })

    test('updates and removes only a record that still matches', async () => {
      await records.upsert(['a', 'b'].map((id) => ({ id, set: { n: 1, unchanged: 1 } })))
      expect(await records.update({ id: 'a', n: 0 }, { n: 9 })).toBe(false)
      expect(await records.update({ id: 'absent' }, { n: 9 })).toBe(false)
      expect(await records.update({ id: 'a', n: 1 }, { n: 2, unchanged: undefined })).toBe(true)
      expect(await records.remove(['a', 'b'].map((id) => ({ id, n: 1 })))).toBe(1)
      expect(await records.remove([])).toBe(0)
      expect(await records.find()).toEqual([{ id: 'a', n: 2, unchanged: 1 }])
    })

    test('shares no object reference with its caller', async () => {
      const values = ['x']
      await records.upsert([{ id: 'a', set: { values } }])
      values.push('y')
      const [record] = await records.find()
      record.values.push('z')
      expect(await records.find()).toEqual([{ id: 'a', values: ['x'] }])
    })
  })
}
