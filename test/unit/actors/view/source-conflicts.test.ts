import { describe, expect, test } from 'vitest'
import { debezium, postgres, service, view } from '../../../../actors/index.ts'
import { compileViews } from '../../../../actors/view/config.ts'

const QUERY_OPTIONS = {
  load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select('id as key'),
  dirty: (on) => [on('item').key('id')],
}

function defineView(name, sourcesBySection) {
  let builder = view(name, { version: 1 }).root('core', postgres('root'), QUERY_OPTIONS)
  for (const [section, source] of Object.entries(sourcesBySection)) {
    builder = builder.one(
      section,
      source,
      source.kind === 'service' ? { load: async () => [] } : QUERY_OPTIONS,
    )
  }
  return builder.output(`${name}s`, { fields: ['core'] })
}

const createDebeziumSource = (options) =>
  postgres('main', { changes: debezium({ topicPrefix: 'a', ...options }) })
const createCustomSource = (topics, decode = () => []) => postgres('main', { changes: { topics, decode } })
const getItemTopic = ({ table }) => ({ item: 'items' })[table].toLowerCase()

describe.each([
  ['one view', 'item.second', (first, second) => [defineView('item', { first, second })]],
  [
    'two views',
    'order.second',
    (first, second) => [defineView('item', { first }), defineView('order', { second })],
  ],
])('in %s', (_, secondSection, defineViews) => {
  const compileWith = (first, second) => compileViews({ views: defineViews(first, second) })
  const expectConflict = (first, second, message) =>
    expect(() => compileWith(first, second)).toThrow(
      expect.objectContaining({ code: 'bad-config', message: expect.stringContaining(message) }),
    )

  test.each([
    ['"kind" (database and service)', postgres('main'), service('main')],
    ['"kind" (service and database)', service('main'), postgres('main')],
    ['"timeoutMs" (1000 and 5)', service('main'), service('main', { timeoutMs: 5 })],
    ['"concurrency" (4 and 1)', service('main'), service('main', { concurrency: 1 })],
    ['"changes"', postgres('main'), createDebeziumSource()],
    ['"changes"', createDebeziumSource(), createDebeziumSource({ topicPrefix: 'b' })],
    ['"changes"', createDebeziumSource(), createDebeziumSource({ decimalsAsStrings: true })],
    ['"changes"', createCustomSource(['a']), createCustomSource(['b'])],
    ['"changes"', createCustomSource(['a']), createCustomSource(['a'], () => [{}])],
  ])('sources with one name that differ in %s are rejected (%#)', (difference, first, second) => {
    expectConflict(
      first,
      second,
      `Sections item.first and ${secondSection} use different sources named "main": they differ in ${difference}.`,
    )
  })

  test('databases whose names differ only in case are rejected', () => {
    expectConflict(
      postgres('main'),
      postgres('Main'),
      'differ only in case, so they would share THOR_SOURCE_MAIN_URL',
    )
  })

  test.each([
    ['equal databases', postgres('main'), postgres('main')],
    ['equal services', service('main'), service('main', { timeoutMs: 1000 })],
    ['equal Debezium sources', createDebeziumSource(), createDebeziumSource()],
    ['equal topic lists', createCustomSource(['a', 'b']), createCustomSource(['b', 'a'])],
    [
      'topic functions that throw for unknown tables',
      createCustomSource(getItemTopic),
      createCustomSource(getItemTopic),
    ],
    ['services whose names differ in case', service('main'), service('Main')],
    ['a database and a service whose names differ in case', postgres('main'), service('Main')],
  ])('%s are accepted', (_, first, second) => {
    expect(() => compileWith(first, second)).not.toThrow()
  })
})
