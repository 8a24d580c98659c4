import { expect, test } from 'vitest'
import { debezium } from '../../../../actors/index.ts'

const { decode } = debezium({ topicPrefix: 'shop', decimalsAsStrings: true })
const DECIMAL = { type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal' }
const MASKED = { type: 'string', parameters: { masked: 'true' } }
const TRUNCATED = { type: 'string', parameters: { truncateLength: '2' } }

/** Decodes an update whose only column has `value` before and after. Without `field`, it has no schema. */
function decodeUpdate(type, value, field, isRouted) {
  const row = { column: value }
  const payload = { op: 'u', source: { schema: 'public', table: 'item' }, before: row, after: row }
  const schema = { fields: [{ field: 'after', fields: [{ field: 'column', ...field }] }] }
  return decode({
    value: Buffer.from(JSON.stringify(field ? { schema, payload } : payload)),
    getColumns: () => [{ name: 'column', type, isRouted }],
  })
}

test.each([
  ['numeric(10,0)', 'AQ==', undefined, 'decimal.handling.mode=string'],
  ['numeric(10,0)', '1234', DECIMAL, 'decimal.handling.mode=string'],
  ['numeric(10,2)', '1234', undefined, 'decimal.handling.mode=string'],
  ['numeric(10,0)', '+123', undefined, 'decimal.handling.mode=string'],
  ['numeric(20,0)', 5, undefined, 'decimal.handling.mode=string'],
  ['numeric(20,0)', '1.2345678901234568E18', undefined, 'decimal.handling.mode=string'],
  ['numeric', { scale: 0, value: 'AQ==' }, undefined, 'decimal.handling.mode=string'],
  ['text', '****', undefined, 'column.mask'],
  ['text', '5d41402a', MASKED, 'column.mask'],
  ['text', 'ab', TRUNCATED, 'column.truncate.to.2.chars'],
  ['isbn', 'MTIz', { type: 'bytes' }, 'include.unknown.datatypes'],
])("a route's %s sent as %j is rejected, naming the setting (%#)", (type, value, field, setting) => {
  expect(() => decodeUpdate(type, value, field, true)).toThrow(setting)
})

test.each([
  ['numeric(10,0)', '1234', { type: 'string' }, ['1234']],
  ['numeric(10,0)', '1234', undefined, ['1234', -2658824n]],
  ['numeric(6,0)', '1234', undefined, ['1234']],
  ['numeric(10,2)', '12.50', undefined, ['12.50']],
  ['numeric(10,0)', 5, undefined, [5]],
  ['numeric', '1234', undefined, ['1234']],
  ['text', '1234', undefined, ['1234']],
  ['text', 'a', TRUNCATED, ['a']],
])(
  "a route's %s sent as %j yields every value that it may stand for (%#)",
  (type, value, field, expected) => {
    expect(decodeUpdate(type, value, field, true).map(({ after }) => after.column)).toEqual(expected)
  },
)

test.each([
  ['integer', 1, undefined, true],
  ['numeric(10,2)', 0.1, undefined, true],
  ['numeric(30,10)', 0.1, undefined, false],
  ['numeric(30,10)', 'AQ==', undefined, true],
  ['money', '1.00', { type: 'string' }, false],
  ['interval', 1000, { type: 'int64', name: 'io.debezium.time.MicroDuration' }, false],
  ['timestamp with time zone', '2027-01-01T00:00:00.000001Z', undefined, true],
  ['timestamp without time zone', 1000, undefined, false],
  [
    'timestamp without time zone',
    1000,
    { type: 'int64', name: 'org.apache.kafka.connect.data.Timestamp' },
    false,
  ],
  ['timestamp without time zone', 1000, { type: 'int64', name: 'io.debezium.time.MicroTimestamp' }, true],
  ['time with time zone', '00:00:00Z', { type: 'string' }, false],
  ['text', 'ab', { type: 'string' }, true],
  ['text', 'ab', undefined, false],
  ['text', null, undefined, true],
  ['text', 'ab', TRUNCATED, false],
  ['text', '**', MASKED, false],
  ['integer[]', [1], { type: 'array' }, false],
])('a filtered %s sent as %j is compared only if it is lossless (%#)', (type, value, field, isCompared) => {
  const [{ before }] = decodeUpdate(type, value, field, false)
  expect(before.column).toEqual(isCompared ? value : undefined)
})

test('an invalid slot name is rejected', () => {
  expect(() => debezium({ topicPrefix: 'shop', slot: 'My-Slot' })).toThrow('option "slot" is "My-Slot"')
})
