import { hash } from 'node:crypto'
import { tokenizeFunction } from './function-tokens.ts'
import type { FieldDefinition, Output } from './output.ts'
import type { Route } from './route.ts'
import { listSchemaFields } from './schema-fields.ts'
import type { Section } from './section.ts'
import type { Source } from './source.ts'
import type { BatchQuery } from './sql-dialect.ts'
import type { Topic } from './topic.ts'
import type { ViewDefinition } from './view-definition.ts'

/**
 * Hashes the parts of a view that determine its documents and their routing. It covers the code of
 * the user's functions, but not the functions that they call or the variables that they capture.
 *
 * The serialization is a stored format: changing a property name or its order below rebuilds every
 * document of every deployment. Give a new property the value `undefined` unless its feature is used.
 */
export function computeFingerprint(view: ViewDefinition): string {
  const serialized = {
    key: view.keyType,
    sections: view.sections.map(serializeSection),
    fields: view.fields.map(serializeField),
    liveWhen: view.conditions.map(serializeDerivation),
    outputs: view.outputs.map(serializeOutput),
  }
  return hash('sha256', JSON.stringify(serialized)).slice(0, 8)
}

function serializeSection(section: Section) {
  return {
    name: section.name,
    source: serializeSource(section.source),
    query: 'query' in section ? serializeQuery(section.query) : undefined,
    load: 'load' in section ? tokenizeFunction(section.load) : undefined,
    routes: section.routes.map(serializeRoute),
    topicRoutes: section.topicRoutes.map(({ topic, keys }) => ({
      topic: serializeTopic(topic),
      key: tokenizeFunction(keys),
    })),
    refresh: section.refresh,
    minIntervalMs: section.minIntervalMs,
  }
}

/** Omits timeouts, concurrency and the transport of changes, none of which affects a document. */
function serializeSource(source: Source) {
  switch (source.kind) {
    case 'database':
      return { database: source.name, dialect: source.dialect.name }
    case 'service':
      return { service: source.name }
    case 'inbox':
      return {
        inbox: source.name,
        topic: serializeTopic(source.topic),
        key: tokenizeFunction(source.key),
        version: tokenizeFunction(source.version),
      }
  }
}

function serializeTopic({ name, schema, customDecode }: Topic) {
  return { name, schema: listSchemaFields(schema), decode: customDecode && tokenizeFunction(customDecode) }
}

function serializeRoute({ table, column, columns, lookup }: Route) {
  return { table, column, columns, via: lookup && serializeQuery(lookup) }
}

function serializeQuery({ fragments, parameters }: BatchQuery) {
  return { sql: fragments, parameters: parameters.map(serializeParameter) }
}

/** Tags each value with its type. Plain JSON would conflate `undefined`, `NaN` and `null`, for example. */
function serializeParameter(value: unknown): unknown {
  if (value === null) return null
  if (typeof value === 'function') return ['function', tokenizeFunction(value)]
  if (typeof value !== 'object') return [typeof value, String(value)]
  if (value instanceof Date) return ['date', String(value.getTime())]
  if (Array.isArray(value)) return ['array', Array.from(value, serializeParameter)]
  if (ArrayBuffer.isView(value)) {
    return ['bytes', Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString('hex')]
  }
  if ('toJSON' in value && typeof value.toJSON === 'function') {
    return ['json', serializeParameter(value.toJSON())]
  }
  return ['object', Object.entries(value).map(([name, property]) => [name, serializeParameter(property)])]
}

function serializeField(field: FieldDefinition) {
  return { name: field.name, shape: field.shape, derive: serializeDerivation(field) }
}

function serializeDerivation({ derivation }: FieldDefinition) {
  if (!derivation) return undefined
  return { inputs: derivation.inputs.map(({ name }) => name), compute: tokenizeFunction(derivation.compute) }
}

function serializeOutput({ name, fields, cache, store }: Output) {
  return {
    name,
    fields: fields.map((field) => field.name),
    // A process that does not cache an output invalidates no cache entries, so a sweep must follow it.
    cached: cache !== false,
    // An output that moves to another store must be built there.
    store,
  }
}
