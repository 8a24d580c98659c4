import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { debezium, decodeJson, inbox, postgres, service, sql, topic, view } from '../../../../actors/index.ts'
import { compileViews } from '../../../../actors/view/config.ts'
import { loadViews } from '../../../../api/cli/common/load-views.ts'
import { REPOSITORY_ROOT } from '../../../../deploy/local/thor.ts'

const DEFAULTS = {
  keyType: 'integer',
  database: postgres('main'),
  selectedColumn: 'name',
  parameter: 1,
  routeTable: 'item',
  routeColumn: 'id',
  watchedColumns: ['name'],
  lookupColumn: 'maker_id',
  sectionOptions: {},
  shape: 'one',
  ratings: service('ratings'),
  load: async () => [],
  topicName: 'orders',
  schema: z.object({ id: z.int() }),
  decode: undefined,
  routeKey: () => 1,
  inboxOptions: {},
  liveInputs: ['core'],
  condition: () => true,
  deriveInputs: ['core'],
  compute: () => 1,
  outputName: 'items',
  outputOptions: {},
}

function getDefinition(overrides = {}) {
  const options = { ...DEFAULTS, ...overrides }
  const orders = topic(options.topicName, options.schema, { decode: options.decode })
  const rootBuilder = view('item', { version: 1, key: options.keyType }).root('core', options.database, {
    load: (db, keys) =>
      db
        .selectFrom('item')
        .where('id', 'in', keys)
        .where(sql`kind = ${sql.val(options.parameter)}`)
        .select(['id as key', options.selectedColumn]),
    dirty: (on) => [
      on(options.routeTable, options.watchedColumns).key(options.routeColumn),
      on('maker').via('id', (db, ids) =>
        db.selectFrom('item').where(options.lookupColumn, 'in', ids).select('id as key'),
      ),
    ],
    ...options.sectionOptions,
  })
  const builder = rootBuilder[options.shape]('rating', options.ratings, {
    load: options.load,
    dirty: (on) => [on.topic(orders).key(options.routeKey)],
  })
    .one('orders', inbox(orders, { key: () => 1, version: () => 1, ...options.inboxOptions }))
    .liveWhen(options.liveInputs, options.condition)
    .derive('title', options.deriveInputs, options.compute)
    .output(options.outputName, { fields: ['title'], ...options.outputOptions })
  return compileViews({ views: [builder] })[0].definitionId
}

/** Compiles `body` from text, which no compiler or formatter rewrites. */
const getDefinitionForCode = (body) => getDefinition({ compute: new Function('{ core }', body) })

function expectDistinct(definitions) {
  expect(new Set(definitions).size).toBe(definitions.length)
}

// If this value changes, the upgrade rebuilds every document of every deployment.
test('a view that uses every feature has the golden definition', async () => {
  const [{ definitionId }] = await loadViews(join(import.meta.dirname, 'all-features.config.ts'))
  expect(definitionId).toBe('3-c4b51080')
})

// jiti removes redundant parentheses and rewrites imported names, so the shop's callbacks must have neither.
test("the shop has the same definitions under jiti and under Node's type stripping", async () => {
  const script = `
    import shop from './actors/shop/index.ts'
    import { compileViews } from './actors/view/config.ts'
    console.log(JSON.stringify(compileViews(shop).map((view) => view.definitionId)))`
  const output = execFileSync(process.execPath, ['--input-type=module', '-e', script], {
    cwd: REPOSITORY_ROOT,
  })
  const views = await loadViews(join(REPOSITORY_ROOT, 'thor.config.ts'))
  expect(views.map(({ definitionId }) => definitionId)).toEqual(JSON.parse(output))
})

describe('the fingerprint', () => {
  test.each([
    ['the key type', { keyType: 'text' }],
    ['the name of a database', { database: postgres('other') }],
    ['the SQL of a section', { selectedColumn: 'title' }],
    ['a query parameter', { parameter: 2 }],
    ['the table of a route', { routeTable: 'other' }],
    ['the key column of a route', { routeColumn: 'other' }],
    ['the column filter of a route', { watchedColumns: undefined }],
    ['the lookup of a route', { lookupColumn: 'other' }],
    ['refresh', { sectionOptions: { refresh: '0 3 * * *' } }],
    ['minIntervalMs', { sectionOptions: { minIntervalMs: 100 } }],
    ['the shape of a section', { shape: 'many' }],
    ['the name of a service', { ratings: service('other') }],
    ['the load function of a service', { load: async () => [{ key: 1 }] }],
    ['the name of a topic', { topicName: 'other', inboxOptions: { name: 'orders' } }],
    ['the key function of a topic route', { routeKey: () => 2 }],
    ['the name of an inbox', { inboxOptions: { name: 'other' } }],
    ['the key function of an inbox', { inboxOptions: { key: () => 2 } }],
    ['the version function of an inbox', { inboxOptions: { version: () => 2 } }],
    ['the inputs of liveWhen', { liveInputs: ['core', 'rating'] }],
    ['the condition of liveWhen', { condition: () => false }],
    ['the inputs of derive', { deriveInputs: ['core', 'rating'] }],
    ['the function of derive', { compute: () => 2 }],
    ['the name of an output', { outputName: 'other' }],
    ['the fields of an output', { outputOptions: { fields: ['title', 'rating'] } }],
    ['whether an output is cached', { outputOptions: { cache: false } }],
    ['the store of an output', { outputOptions: { store: 'other' } }],
  ])('changes with %s', (_, overrides) => {
    expect(getDefinition(overrides)).not.toBe(getDefinition())
  })

  test.each([
    ['the transport of changes', { database: postgres('main', { changes: debezium({ topicPrefix: 'a' }) }) }],
    ['the limits of a service', { ratings: service('ratings', { timeoutMs: 5, concurrency: 1 }) }],
    ['an explicit default decode', { decode: decodeJson }],
    ['the description of a schema', { schema: z.object({ id: z.int().describe('The id') }) }],
    ['the cache TTL', { outputOptions: { cache: { ttlMs: 5 } } }],
    ['indexes', { outputOptions: { indexes: { byTitle: { title: 'asc' } } } }],
    ['history', { outputOptions: { history: { fields: ['title'] } } }],
    ['access', { outputOptions: { access: 'token' } }],
    ['liveCheck', { outputOptions: { liveCheck: true } }],
    ['an internal property of a source', { database: { ...postgres('main'), internal: () => 1 } }],
  ])('does not change with %s', (_, overrides) => {
    expect(getDefinition(overrides)).toBe(getDefinition())
  })

  test('distinguishes query parameters of every type', () => {
    const parameters = [
      ...[undefined, null, 'null', Number.NaN, Number.POSITIVE_INFINITY, true, 'true', 1, 1n, '1'],
      ...[new Date(1), new Date(2), new Date(1).toISOString(), new Date(Number.NaN)],
      ...[Buffer.from([1]), Uint8Array.of(2), '01', [1], [1n], [null], [undefined], [[1]], [], {}],
      ...[{ a: 1 }, { a: 1n }, { b: 1 }, new URL('thor:a'), new URL('thor:b')],
    ]
    expectDistinct(parameters.map((parameter) => getDefinition({ parameter })))
  })

  test('distinguishes decode functions', () => {
    expectDistinct([undefined, () => 1, () => 2].map((decode) => getDefinition({ decode })))
  })
})

describe('a topic schema', () => {
  const getDefinitionForSchema = (schema) => getDefinition({ schema })
  const createSchema = (properties) => ({ '~standard': { version: 1, validate() {}, ...properties } })
  const createTreeSchema = (label) => {
    const node = z.object({ label, children: z.array(z.lazy(() => node)) })
    return z.object({ root: node })
  }

  test('is fingerprinted by the names and types of its fields', () => {
    const schemas = [
      z.object({ id: z.int() }),
      z.object({ id: z.string() }),
      z.object({ id: z.int().nullable() }),
      z.object({ id: z.array(z.int()) }),
      z.object({ id: z.tuple([z.int()]) }),
      z.object({ id: z.object({ id: z.int() }) }),
      z.looseObject({ id: z.int() }),
      z.object({ id: z.int(), count: z.coerce.bigint() }),
      z.object({ id: z.int(), total: z.coerce.bigint() }),
      createTreeSchema(z.string()),
      createTreeSchema(z.int()),
    ]
    expectDistinct(schemas.map(getDefinitionForSchema))
  })

  test('has a stable fingerprint if a default is computed', () => {
    const schema = z.object({ id: z.number().default(Math.random) })
    expect(getDefinitionForSchema(schema)).toBe(getDefinitionForSchema(schema))
  })

  test('has the same fingerprint for any library and any encoding of a union', () => {
    const input = () => ({ type: 'object', properties: { id: { type: ['null', 'string'], pattern: '.*' } } })
    expect(getDefinitionForSchema(createSchema({ vendor: 'other', jsonSchema: { input } }))).toBe(
      getDefinitionForSchema(z.object({ id: z.email().nullable() })),
    )
  })

  test('is ignored if it cannot be converted to JSON Schema', () => {
    const input = () => {
      throw new Error('Unsupported.')
    }
    expect(getDefinitionForSchema(createSchema({ jsonSchema: { input } }))).toBe(
      getDefinitionForSchema(createSchema({ validate: () => ({ value: 1 }) })),
    )
  })
})

describe('the code of a function', () => {
  const substitute = (expression) => `\${${expression}}`

  test.each([
    ['white space in a string', "return core.words.join(' ')", "return core.words.join('')"],
    ['white space in a template', 'return core.words.join(`\n  `)', 'return core.words.join(`\n`)'],
    ['white space in a regex', 'return core.words[0].split(/, /)', 'return core.words[0].split(/,/)'],
    ['white space after a substitution', `f(\`${substitute('{}')} a\`)`, `f(\`${substitute('{}')}a\`)`],
    ['white space in a nested template', `f(\`${substitute('` a`')}\`)`, `f(\`${substitute('`a`')}\`)`],
    ['white space after an escaped quote', "f('\\' a')", "f('\\'a')"],
    ['white space in a regex after a keyword', 'return / a/', 'return /a/'],
    ['white space in a regex after a condition', 'if (f()) / a/.test(b)', 'if (f()) /a/.test(b)'],
    ['white space in a regex after a class', 'f(/[/] a/)', 'f(/[/]a/)'],
    ['white space in a string after a division', "f(a.in / 2, '/ a')", "f(a.in / 2, '/a')"],
    ['comment syntax in a string', "f('// a')", "f('// b')"],
    ['a line break after return', 'return\ncore', 'return core'],
    ['a line break before an increment', 'a\n++b', 'a++\nb'],
    ['the operand of an increment', 'f(a++ + b)', 'f(a + ++b)'],
    ['a semicolon before a parenthesis', 'a;(b)', 'a\n(b)'],
    ['an empty statement', 'if (a); b()', 'if (a) b()'],
    ['the clauses of a for loop', 'for (a; b; ) f()', 'for (a; ; b) f()'],
    ['an array hole', 'f([a, ,])', 'f([a])'],
    ['parentheses', 'f((a + b) * c)', 'f(a + b * c)'],
  ])('differs by %s', (_, first, second) => {
    expect(getDefinitionForCode(first)).not.toBe(getDefinitionForCode(second))
  })

  test.each([
    ['Windows line endings', 'return core.words\r\n.join(`\r\n`)', 'return core.words\n.join(`\n`)'],
    ['indentation and line wrapping', 'return f(a,b)/2/c', '  return f(\n    a,\n    b,\n  ) / 2 / c'],
    ['comments', "f() // it's\n/* ` */ g()", 'f()\ng()'],
    ['optional semicolons', 'a = {}\nif (a) return\nf()\nb++', 'a = {};\nif (a)\n  return;\nf();\nb++;'],
    ['white space in a substitution', `f(\`${substitute('a + b')}\`)`, `f(\`${substitute('a+b')}\`)`],
  ])('does not differ by %s', (_, first, second) => {
    expect(getDefinitionForCode(first)).toBe(getDefinitionForCode(second))
  })
})
