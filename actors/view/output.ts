import { inspect } from 'node:util'
import type { Clock } from './clock.ts'
import {
  type DeclaredIndex,
  type DeclaredQuery,
  type DeclaredQueryOptions,
  defineIndex,
  defineQuery,
  type IndexOptions,
} from './declared-query.ts'
import { createDefinitionError } from './definition-error.ts'
import { assertKnownOptions } from './known-options.ts'
import { type SectionSet, unionSections } from './section.ts'
import { defineStorage, type StorageOptions } from './storage.ts'

export type FieldValues = Record<string, unknown>

/** A value that an output can include: a section's rows, or a value derived from other fields. */
export interface FieldDefinition {
  readonly name: string
  /** The sections that it depends on, transitively. */
  readonly sections: SectionSet
  /** A section has `shape`, and a derived value has `derivation`. */
  readonly shape?: 'one' | 'many'
  readonly derivation?: {
    readonly inputs: readonly FieldDefinition[]
    readonly compute: (inputs: FieldValues, clock: Clock) => unknown
  }
}

/** Who may read an output through the display API. */
export type Access = 'public' | 'token'

export interface OutputOptions<Field extends string = string, ScalarField extends string = string>
  extends StorageOptions<NoInfer<Field>> {
  readonly fields: readonly Field[]
  /** With `'token'`, every route of the output requires the bearer token. Defaults to `'public'`. */
  readonly access?: Access
  /** Defaults to a TTL of one minute. Without the cache, every read prefers a secondary. */
  readonly cache?: false | { readonly ttlMs: number }
  /** Other outputs of this view, which the display API embeds in each document under these names. */
  readonly merge?: Readonly<Record<string, string>>
  readonly indexes?: Readonly<Record<string, IndexOptions<ScalarField>>>
  /** Served at `/v1/<output>/queries/<name>`. */
  readonly queries?: Readonly<Record<string, DeclaredQueryOptions<NoInfer<Field>>>>
  /** Maintains an index of the live keys, served at `/v1/<output>/keys/live`. */
  readonly liveCheck?: boolean
}

/** A collection with at most one document per key. */
export interface Output extends StorageOptions {
  readonly name: string
  /** Its index in `View.outputs`. */
  readonly index: number
  readonly fields: readonly FieldDefinition[]
  readonly sections: SectionSet
  readonly access: Access
  readonly cache: false | { readonly ttlMs: number }
  readonly merges: readonly { readonly name: string; readonly output: string }[]
  readonly indexes: readonly DeclaredIndex[]
  readonly queries: readonly DeclaredQuery[]
  readonly liveCheck: boolean
}

const DEFAULT_CACHE = { ttlMs: 60_000 }

export function defineOutput(
  name: string,
  index: number,
  fields: readonly FieldDefinition[],
  options: OutputOptions,
): Output {
  const subject = `Output "${name}"`
  assertKnownOutputOptions(subject, options)
  const { cache = DEFAULT_CACHE, merge = {}, indexes = {}, queries = {}, liveCheck = false } = options
  // An explicit `undefined`, such as an unset environment variable, must not select the default.
  const access = 'access' in options ? options.access : 'public'
  if (access !== 'public' && access !== 'token') {
    throw createDefinitionError(subject, `"access" is ${inspect(access)}; expected 'public' or 'token'.`)
  }
  if (cache !== false && !(Number.isSafeInteger(cache?.ttlMs) && cache.ttlMs > 0)) {
    throw createDefinitionError(
      subject,
      `"cache" is ${inspect(cache)}; expected false, or { ttlMs } with a positive integer.`,
    )
  }
  const fieldNames = fields.map((field) => field.name)
  const merges = Object.entries(merge).map(([alias, output]) => {
    if (alias === 'key' || fieldNames.includes(alias)) {
      throw createDefinitionError(
        subject,
        `"merge.${alias}" collides with field "${alias}". Use another name.`,
      )
    }
    return { name: alias, output }
  })
  const indexesByName = new Map(
    Object.entries(indexes).map(([indexName, indexOptions]) => [
      indexName,
      defineIndex(indexName, indexOptions, fieldNames),
    ]),
  )
  return {
    name,
    index,
    fields,
    sections: unionSections(fields.map((field) => field.sections)),
    access,
    cache,
    merges,
    indexes: [...indexesByName.values()],
    queries: Object.entries(queries).map(([queryName, queryOptions]) =>
      defineQuery(queryName, queryOptions, indexesByName, fieldNames),
    ),
    liveCheck,
    ...defineStorage(name, fieldNames, options),
  }
}

function assertKnownOutputOptions(subject: string, options: OutputOptions): void {
  assertKnownOptions(subject, options, {
    fields: true,
    access: true,
    cache: true,
    merge: true,
    indexes: true,
    queries: true,
    liveCheck: true,
    store: true,
    history: true,
  })
  assertKnownOptions(`${subject}, "history"`, options.history, { fields: true, lowest: true, store: true })
  for (const [name, query] of Object.entries(options.queries ?? {})) {
    assertKnownOptions(`Query "${name}"`, query, {
      index: true,
      by: true,
      where: true,
      fields: true,
      first: true,
    })
  }
}

/** Returns the outputs that a display API response for `output` combines: itself, then those that it merges. */
export function getMergedOutputs(outputs: readonly Output[], output: Output): Output[] {
  const mergedOutputs = output.merges.map((merge) => {
    const target = outputs.find((candidate) => candidate.name === merge.output && candidate !== output)
    const createError = (problem: string) =>
      createDefinitionError(`Output "${output.name}"`, `"merge.${merge.name}" is "${merge.output}"${problem}`)
    if (!target) throw createError('; expected another output of the same view.')
    if (target.access === 'token' && output.access === 'public') {
      throw createError(
        `, which requires the token, but this output is public. Set access: 'token' on it too, or remove the merge.`,
      )
    }
    return target
  })
  return [output, ...mergedOutputs]
}
