import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import * as fc from 'fast-check'
import { afterAll, describe, expect, test } from 'vitest'
import { debezium } from '../../actors/cdc/debezium.ts'
import { ThorError } from '../../actors/core/error.ts'
import { decodeJson, MAX_NESTING } from '../../actors/core/json.ts'
import { createKeyComparator, parseKey, toKey } from '../../actors/core/key.ts'
import { DirtySet } from '../../actors/routing/dirty-set.ts'
import { compileViews } from '../../actors/view/config.ts'
import { getSectionSet } from '../../actors/view/view.ts'
import { readKeyFile } from '../../api/cli/common/key-file.ts'
import { getPartition } from '../../runtime/base/partitioning.ts'
import { decodeSignals, encodeSignals } from '../../runtime/messaging/signal-codec.ts'
import { parseClusterSettings } from '../../runtime/process/settings.ts'
import { decodeCursor, encodeCursor } from '../../runtime/read-path/cursor.ts'
import { arbitraryJson, corruptedJson, edgeCaseText } from '../support/faults/corruption.ts'
import { ITEM_VIEWS } from '../support/fixtures/item-view.ts'

const assertProperty = (property, numRuns = 300) => fc.assert(property, { seed: 1, numRuns })
const keyType = fc.constantFrom('integer', 'text', 'uuid')
const int64 = fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)

/** Returns the result of `parse`, or undefined if it throws a ThorError with `code`. Rethrows other errors. */
function tryParse(code, parse) {
  try {
    return parse()
  } catch (error) {
    if (!(error instanceof ThorError) || error.code !== code) throw error
  }
}

describe('a key', () => {
  test('is rejected, or has a canonical form that is stable through parsing and UTF-8 encoding', () =>
    assertProperty(
      fc.property(keyType, fc.oneof(edgeCaseText, arbitraryJson, fc.uuid(), fc.bigInt()), (type, value) => {
        const key = tryParse('bad-key', () => parseKey(type, value))
        expect(key).toBe(toKey(type, value))
        if (key !== undefined) expect(parseKey(type, Buffer.from(key).toString())).toBe(key)
      }),
      2000,
    ))

  test('is exact and ordered over all of int64, with any leading zeros, and rejected outside int64', () =>
    assertProperty(
      fc.property(int64, int64, fc.nat(5), (a, b, zeros) => {
        expect(parseKey('integer', String(a).replace(/\d/, `${'0'.repeat(zeros)}$&`))).toBe(String(a))
        expect(createKeyComparator('integer')(String(a), String(b)) < 0).toBe(a < b)
        expect(toKey('integer', a + 2n ** 64n)).toBeUndefined()
      }),
    ))
})

describe('signals', () => {
  const [view] = compileViews({ views: [ITEM_VIEWS.options] })

  test('arrive once each, with their sections, on the partition of their key', () =>
    assertProperty(
      fc.property(
        fc.array(fc.tuple(int64.map(String), fc.bigInt(1n, 15n)), { maxLength: 1500, size: 'max' }),
        fc.integer({ min: 1, max: 4 }),
        (signals, partitions) => {
          const dirtySet = new DirtySet(view)
          for (const [key, sections] of signals) dirtySet.addKey(key, sections)
          const received = encodeSignals(dirtySet, 5, partitions).flatMap(({ partition, value }) => {
            const { keys, sections } = decodeSignals(value)
            return keys.map((key) => `${key} ${getSectionSet(view, sections)} ${partition}`)
          })
          const sent = [...dirtySet.keys].map(
            ([key, sections]) => `${key} ${sections} ${getPartition(key, partitions)}`,
          )
          expect(received.sort()).toEqual(sent.sort())
        },
      ),
      20,
    ))

  test('that are corrupted are rejected, or are valid in every field', () =>
    assertProperty(
      fc.property(
        corruptedJson({ format: 1, view: 'item', sections: ['price'], at: 5, keys: ['1', '2'] }),
        (bytes) => {
          let record
          try {
            record = decodeSignals(bytes)
          } catch (error) {
            return void expect(error.message).toMatch(/JSON|utf-8|Invalid signal record/)
          }
          expect(
            [record.view, ...record.sections, ...record.keys].every((text) => typeof text === 'string'),
          ).toBe(true)
          expect(new Date(record.at).getTime()).toBeGreaterThanOrEqual(0)
        },
      ),
    ))
})

test('a corrupted change event is rejected with its cause, or still names its table', async () => {
  const { decode } = debezium({ topicPrefix: 'shop' })
  const source = { schema: 'public', table: 'item', txId: 7 }
  await assertProperty(
    fc.property(corruptedJson({ op: 'u', source, before: { id: 1 }, after: { id: 2 } }), (value) => {
      let changes
      try {
        changes = decode({ key: null, value })
      } catch (error) {
        return void expect(error.message).toMatch(/JSON|utf-8|Not a Debezium change event/)
      }
      for (const { table } of changes) expect(table).toBeTypeOf('string')
    }),
  )
})

test("a message's nesting is counted outside its strings, and rejected just above the limit", () =>
  assertProperty(
    fc.property(fc.string({ unit: fc.constantFrom(...'[]{}"\\x') }), (text) => {
      const createNestedJson = (depth) => {
        let value = text.repeat(50)
        for (let level = 0; level < depth; level++) value = level % 2 ? [text, value] : { [text]: value }
        return JSON.stringify(value)
      }
      expect(JSON.stringify(decodeJson(Buffer.from(createNestedJson(MAX_NESTING))))).toBe(
        createNestedJson(MAX_NESTING),
      )
      expect(() => decodeJson(Buffer.from(createNestedJson(MAX_NESTING + 1)))).toThrow(/nested 200 deep/)
    }),
    50,
  ))

describe('a cursor', () => {
  const scalar = fc.oneof(
    edgeCaseText,
    fc.boolean(),
    fc.constant(null),
    fc.double().map((n) => n + 0),
    int64,
    fc.date({ noInvalidDate: true }),
  )

  test('decodes to the position that it encodes', () =>
    assertProperty(
      fc.property(int64.map(String), fc.array(scalar), (key, values) => {
        expect(decodeCursor(encodeCursor({ key, values }), 'integer', values.length)).toEqual({ key, values })
      }),
    ))

  test('that is corrupted is rejected, or decodes only to scalars', async () => {
    const cursors = corruptedJson(['7', ['bigint', '1'], ['date', 5], 'x']).map((bytes) =>
      bytes.toString('base64url'),
    )
    await assertProperty(
      fc.property(fc.oneof(cursors, edgeCaseText), (cursor) => {
        const values = tryParse('bad-cursor', () => decodeCursor(cursor, 'integer', 3))?.values ?? []
        expect(
          values.filter((value) => value && typeof value === 'object' && !(value instanceof Date)),
        ).toEqual([])
      }),
    )
  })
})

describe('a key file', async () => {
  const directory = await mkdtemp(join(tmpdir(), 'thor-keys-'))
  afterAll(() => rm(directory, { recursive: true }))

  async function readKeys(content, type, layout?) {
    await writeFile(join(directory, 'keys.csv'), content)
    const keys = []
    for await (const key of readKeyFile(join(directory, 'keys.csv'), type, layout)) keys.push(key)
    return keys
  }

  test('yields exactly its keys, for any content of an adjacent quoted column', () =>
    assertProperty(
      fc.property(
        fc.array(fc.tuple(fc.string({ unit: fc.constantFrom(...'a1,;\t"\n 한') }), int64), { minLength: 1 }),
        fc.constantFrom(',', ';', '\t'),
        fc.constantFrom('\n', '\r\n', '\r'),
        async (rows, delimiter, lineEnding) => {
          const lines = rows.map(([name, key]) => `"${name.replaceAll('"', '""')}"${delimiter}${key}`)
          const keys = await readKeys([`name${delimiter}no`, ...lines].join(lineEnding), 'integer', {
            column: 'no',
          })
          expect(keys).toEqual(rows.map(([, key]) => String(key)))
        },
      ),
      100,
    ))

  test('with arbitrary content yields canonical keys, or is rejected with its file name', () =>
    assertProperty(
      fc.property(
        fc.oneof(fc.uint8Array(), fc.string({ unit: fc.constantFrom(...'12e-,;"\n\r\0\ufeff a') })),
        keyType,
        async (content, type) => {
          const keys = await readKeys(content, type).catch((error) => {
            expect(error).toMatchObject({ code: 'bad-key', message: expect.stringContaining('keys.csv') })
            return []
          })
          expect(keys.map((key) => toKey(type, key))).toEqual(keys)
        },
      ),
      150,
    ))

  test('is rejected when a row exceeds 1 MiB', () =>
    expect(readKeys(`"${'1'.repeat(2 << 20)}`, 'text')).rejects.toThrow(/Max Record Size/))
})

test('a setting is accepted, or rejected with its name and without its value', async () => {
  const requiredVariables = {
    THOR_TOKEN: 'token',
    THOR_MONGO_URL: 'mongodb://127.0.0.1',
    THOR_REDIS_URL: 'redis://127.0.0.1',
    THOR_KAFKA_BROKERS: '127.0.0.1:9092',
  }
  const { options } = parseClusterSettings(requiredVariables)
  const optionNames = Object.keys(options).map(
    (name) => `THOR_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`,
  )
  const otherNames = [
    'PORT',
    'LOG_LEVEL',
    'CACHE_URL',
    'ADVERTISED_URL',
    'KAFKA_TLS',
    'KAFKA_SASL',
    'KAFKA_SESSION_MS',
  ]
  const names = [
    ...Object.keys(requiredVariables),
    ...optionNames,
    ...otherNames.map((name) => `THOR_${name}`),
  ]
  await assertProperty(
    fc.property(
      fc.constantFrom(...names),
      edgeCaseText,
      fc.constantFrom('', 'hunter2'),
      (name, text, secret) => {
        let settings
        try {
          settings = parseClusterSettings({ ...requiredVariables, [name]: text + secret })
        } catch (error) {
          expect(error).toMatchObject({ code: 'bad-setting', message: expect.stringContaining(name) })
          return void expect(error.message).not.toContain('hunter2')
        }
        const numbers = [settings.port, ...Object.values(settings.options)].filter(
          (value) => typeof value === 'number',
        )
        expect(numbers.filter((value) => !(value >= 0 && value <= Number.MAX_SAFE_INTEGER))).toEqual([])
      },
    ),
    1000,
  )
})
