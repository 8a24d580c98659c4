import * as fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { toTableChanges } from '../../../../actors/cdc/captured-tables.ts'
import { debezium, decodeJson, inbox, postgres, topic, view } from '../../../../actors/index.ts'
import { DirtySet } from '../../../../actors/routing/dirty-set.ts'
import { compileViews } from '../../../../actors/view/config.ts'
import { parseVersion } from '../../../../actors/view/inbox.ts'

const assertProperty = (property) => fc.assert(property, { seed: 11, numRuns: 300 })
const int64 = fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n })

/** Encodes JSON as Java does: an int64 is a bare number. */
const encodeJson = (value) =>
  Buffer.from(
    JSON.stringify(value, (_, field) => (typeof field === 'bigint' ? `\0${field}\0` : field)).replace(
      /"\\u0000(-?\d+)\\u0000"/g,
      '$1',
    ),
  )

const createViewBuilder = (extraRoutes = () => []) =>
  view('item', { version: 1 }).root('core', postgres('db'), {
    load: (db, keys) => db.selectFrom('item').where('no', 'in', keys).select('no as key'),
    dirty: (on) => [on('item', ['name']).key('no'), ...extraRoutes(on)],
  })
const compileView = (builder) => compileViews({ views: [builder.output('items', { fields: ['core'] })] })[0]
const item = compileView(createViewBuilder())

describe('Debezium', () => {
  const format = debezium({ topicPrefix: 'shop' })
  const source = { schema: 'public', table: 'item', txId: 7, ts_ns: 1_800_000_000_000_000_001n }
  const decode = (value, key = null) => format.decode({ topic: 'shop.public.item', key, value, headers: {} })
  const encodePayload = (payload, isWrapped) =>
    encodeJson(isWrapped ? { schema: { type: 'struct' }, payload } : payload)

  function getDirtyKeys(changes, nameOverrides = {}) {
    const columns = [
      { name: 'no', type: 'bigint', isRouted: true, hasOldValue: true, isNullableWithDefault: false },
      {
        name: 'name',
        type: 'text',
        isRouted: false,
        hasOldValue: true,
        isNullableWithDefault: false,
        ...nameOverrides,
      },
    ]
    const tables = [
      { schema: 'public', table: 'item', watchedTable: 'item', topics: ['shop.public.item'], columns },
    ]
    const dirtySet = new DirtySet(item)
    for (const change of changes.flatMap((rowChange) =>
      toTableChanges(tables, 'shop.public.item', rowChange),
    ))
      dirtySet.add(item.boundRoutes[0], change)
    return dirtySet.unroutableTables.size > 0 ? 'everything' : [...dirtySet.keys.keys()]
  }

  test('an event dirties exactly its old and new key, unless nothing watched has changed', async () => {
    const row = fc.record({
      no: fc.oneof(int64, fc.constant(2n ** 53n + 1n)),
      name: fc.oneof(fc.constantFrom('a', null), fc.string({ unit: 'grapheme' })),
      memo: fc.jsonValue(),
    })
    await assertProperty(
      fc.property(fc.constantFrom(...'rcud'), row, row, fc.boolean(), (op, oldValue, newValue, isWrapped) => {
        const before = 'ud'.includes(op) ? oldValue : null
        const after = op === 'd' ? null : newValue
        const isUnchanged = op === 'u' && oldValue.no === newValue.no && oldValue.name === newValue.name
        const keys = new Set(
          [before, after].flatMap((image) => (image && !isUnchanged ? String(image.no) : [])),
        )
        const changes = decode(encodePayload({ op, source, before, after }, isWrapped))
        expect(getDirtyKeys(changes)).toEqual([...keys])
        expect(changes[0].transaction).toBe(op === 'r' ? 'visible' : 7)
      }),
    )
  })

  test('a real change is never dropped, whatever replaces a value that was not sent', async () => {
    const name = fc.constantFrom(null, '', 'plain', 'other')
    await assertProperty(
      fc.property(
        name,
        name,
        fc.boolean(),
        fc.boolean(),
        (oldValue, newValue, hasOldValue, isNullableWithDefault) => {
          fc.pre(oldValue !== newValue)
          const serialize = (value) => (isNullableWithDefault ? (value ?? 'plain') : value)
          const rows = {
            before: { no: 1, name: hasOldValue ? serialize(oldValue) : '' },
            after: { no: 1, name: serialize(newValue) },
          }
          expect(
            getDirtyKeys(decode(encodeJson({ op: 'u', source, ...rows })), {
              hasOldValue,
              isNullableWithDefault,
            }),
          ).toEqual(['1'])
        },
      ),
    )
  })

  test('a TOAST placeholder is no value', () => {
    const text = '__debezium_unavailable_value'
    for (const name of [text, [text], Buffer.from(text).toString('base64')]) {
      const row = { no: 1, name }
      expect(getDirtyKeys(decode(encodeJson({ op: 'u', source, before: row, after: row })))).toEqual(['1'])
    }
  })

  test('a tombstone dirties the key that it holds', async () => {
    await assertProperty(
      fc.property(int64, fc.boolean(), (no, isWrapped) => {
        expect(getDirtyKeys(decode(null, encodePayload({ no }, isWrapped)))).toEqual([String(no)])
      }),
    )
    expect(getDirtyKeys(decode(null, encodeJson({ id: 1 })))).toEqual([])
    expect(decode(null)).toEqual([])
  })

  test('an insert that lacks the routed column dirties everything', () => {
    expect(getDirtyKeys(decode(encodeJson({ op: 'c', source, after: { name: 'pear' } })))).toBe('everything')
  })

  test('a truncate, or a delete with no old row, dirties everything', () => {
    expect(getDirtyKeys(decode(encodeJson({ op: 't', source })))).toBe('everything')
    expect(getDirtyKeys(decode(encodeJson({ op: 'd', source, before: null })))).toBe('everything')
  })

  test("a logical message and another schema's table dirty nothing", () => {
    expect(decode(encodeJson({ op: 'm', message: {} }))).toEqual([])
    expect(getDirtyKeys(decode(encodeJson({ op: 't', source: { ...source, schema: 'old' } })))).toEqual([])
  })

  test('anything else is rejected, and never treated as no change', async () => {
    const validEvent = encodeJson({ op: 'c', source, after: { no: 1 } })
    const truncatedEvent = fc.nat(validEvent.length - 1).map((length) => validEvent.subarray(0, length))
    const otherJson = fc
      .jsonValue()
      .filter((value) => value !== null)
      .map(encodeJson)
    await assertProperty(
      fc.property(fc.oneof(truncatedEvent, otherJson), (bytes) => void expect(() => decode(bytes)).toThrow()),
    )
  })

  test('topics are named as the connector names them, and re-encoded types cannot start a route', () => {
    expect(format.topics({ schema: 'my shop', table: 'Item$1' })).toBe('shop.my_shop.Item_1')
    const types = ['bigint', 'uuid', 'text', 'date', 'timestamp with time zone', 'numeric(9,0)', 'integer[]']
    expect(types.filter(format.carries)).toEqual(['bigint', 'uuid', 'text'])
    expect(debezium({ topicPrefix: 'shop', decimalsAsStrings: true }).carries('numeric(9,0)')).toBe(true)
  })

  test("a route's value that is invalid for its column's type is rejected", () => {
    for (const no of ['AQ==', '', 1.5, { value: 1 }])
      expect(() => getDirtyKeys([{ after: { no } }])).toThrow('expected a value of type bigint')
  })

  test("a decoder's rounded number is rejected", () => {
    expect(() => getDirtyKeys([{ after: { no: 2 ** 53 + 2 } }])).toThrow('has been rounded')
  })
})

describe('topics', () => {
  const totals = topic('totals', z.object({ no: z.coerce.bigint(), note: z.string() }))

  test('int64 and text arrive exact', () =>
    assertProperty(
      fc.property(
        int64,
        fc.oneof(
          fc.string({ unit: 'grapheme' }),
          int64.map((value) => `"\\${value}`),
        ),
        async (no, note) => {
          expect(await totals.read(encodeJson({ no, note }))).toEqual({ no, note })
        },
      ),
    ))

  test('what is not JSON in UTF-8 is rejected, however long its numbers', () => {
    for (const text of ['{12345678901234567890:1}', '012345678901234567890', `[1e5,${'"\\'.repeat(500_000)}`])
      expect(() => decodeJson(Buffer.from(text))).toThrow()
    expect(() => decodeJson(Buffer.from([0x22, 0xff, 0x22]))).toThrow()
  })

  test('a message that does not match the schema is rejected, naming the field', async () => {
    await expect(totals.read(encodeJson({ no: 1, note: 2 }))).rejects.toThrow('note: ')
    await expect(totals.read(null)).rejects.toThrow('does not match the schema')
  })

  test('another encoding can be checked by a schema that is asynchronous', async () => {
    const schema = z.string().refine(async (value) => value !== 'bad')
    const texts = topic('texts', schema, { decode: (bytes) => Buffer.from(bytes).toString('latin1') })
    expect(await texts.read(Buffer.from([0xe9]))).toBe('é')
    await expect(texts.read(Buffer.from('bad'))).rejects.toThrow('does not match the schema')
  })

  test('a version is exact or rejected', async () => {
    await assertProperty(
      fc.property(int64, (value) => parseVersion(value) === value && parseVersion(String(value)) === value),
    )
    expect(parseVersion(new Date(5))).toBe(5n)
    for (const bad of [1.5, 2 ** 53, 2n ** 63n, '', 'v2', null, new Date(Number.NaN)])
      expect(() => parseVersion(bad)).toThrow('The version')
  })

  test('an invalid definition is rejected with its cause', () => {
    const createInbox = () => inbox(totals, { key: ({ no }) => no, version: () => 1 })
    expect(() => topic('a b', z.unknown())).toThrow('topic name')
    expect(() => topic('a', {})).toThrow('Standard Schema')
    expect(() => inbox(totals, { key: () => 1 })).toThrow('two functions')
    expect(() => postgres('db', { changes: { topics: [], decode: () => [] } })).toThrow('at least one topic')
    expect(() => compileView(createViewBuilder().one('a', createInbox()).one('b', createInbox()))).toThrow(
      'Two inboxes',
    )
    const duplicateRoutes = (on) =>
      [totals, topic('totals', z.unknown())].map((duplicate) => on.topic(duplicate).key(() => 1))
    expect(() => compileView(createViewBuilder(duplicateRoutes))).toThrow('Define it once')
  })

  test('a changed route or inbox is a changed definition', () => {
    const definitions = [
      createViewBuilder((on) => [on.topic(totals).key(() => 1)]),
      createViewBuilder((on) => [on.topic(totals).key(() => 2)]),
      createViewBuilder().one('a', inbox(totals, { key: () => 1, version: () => 1 })),
      createViewBuilder().one('a', inbox(totals, { key: () => 2, version: () => 1 })),
    ].map((builder) => compileView(builder).definitionId)
    expect(new Set(definitions).size).toBe(4)
  })
})
