import { ThorError } from '../core/error.ts'
import type { KeyType } from '../core/key.ts'
import type { Clock } from './clock.ts'
import type { Scalar } from './declared-query.ts'
import { createDefinitionError } from './definition-error.ts'
import type { InboxSource } from './inbox.ts'
import { assertKnownOptions } from './known-options.ts'
import { defineOutput, type FieldDefinition, type FieldValues, type OutputOptions } from './output.ts'
import {
  defineSection,
  type QueryOptions,
  type Row,
  type SectionOptions,
  type ServiceOptions,
  unionSections,
} from './section.ts'
import type { DatabaseSource, ServiceSource, Source } from './source.ts'
import type { ViewDefinition } from './view-definition.ts'

type Simplify<T> = { [K in keyof T]: T[K] } & {}
type WithProperty<T, Name extends string, Added> = Simplify<T & Record<Name, Added>>
type WithoutKey<R> = Simplify<Omit<R, 'key'>>
type Names<Values> = keyof Values & string
type ScalarNames<Values> = { [K in keyof Values]: Values[K] extends Scalar ? K : never }[keyof Values]

/** The type of the documents in one of a view's outputs. */
export type DocumentOf<
  V extends { readonly documents?: object },
  Name extends keyof Required<V>['documents'],
> = Required<V>['documents'][Name]

/** An immutable builder. Each method returns a new builder whose type includes the added declaration. */
export class ViewBuilder<Values, Documents> {
  readonly viewDefinition: ViewDefinition
  /** Carries the inferred types to `DocumentOf`. It does not exist at run time. */
  declare readonly documents?: Documents

  constructor(definition: ViewDefinition) {
    this.viewDefinition = definition
  }

  /** A section with at most one row for each key. Its value is null if the key has no row. */
  one<Name extends string, DB, R extends Row>(
    name: Name,
    source: DatabaseSource<DB>,
    options: QueryOptions<DB, R>,
  ): ViewBuilder<WithProperty<Values, Name, WithoutKey<R> | null>, Documents>
  one<Name extends string, R extends Row>(
    name: Name,
    source: ServiceSource,
    options: ServiceOptions<R>,
  ): ViewBuilder<WithProperty<Values, Name, WithoutKey<R> | null>, Documents>
  one<Name extends string, Message>(
    name: Name,
    source: InboxSource<Message>,
  ): ViewBuilder<
    WithProperty<Values, Name, (Message extends object ? WithoutKey<Message> : never) | null>,
    Documents
  >
  one<DB>(name: string, source: Source, options?: SectionOptions<DB>): unknown {
    return new ViewBuilder(withSection(this.viewDefinition, name, 'one', source, options))
  }

  /** A section whose value is an array of rows, in the order that `load` returns them. */
  many<Name extends string, DB, R extends Row>(
    name: Name,
    source: DatabaseSource<DB>,
    options: QueryOptions<DB, R>,
  ): ViewBuilder<WithProperty<Values, Name, WithoutKey<R>[]>, Documents>
  many<Name extends string, R extends Row>(
    name: Name,
    source: ServiceSource,
    options: ServiceOptions<R>,
  ): ViewBuilder<WithProperty<Values, Name, WithoutKey<R>[]>, Documents>
  many<DB>(name: string, source: Source, options: SectionOptions<DB>): unknown {
    return new ViewBuilder(withSection(this.viewDefinition, name, 'many', source, options))
  }

  /** A value computed from sections and earlier values. `compute` must be a pure function. */
  derive<Name extends string, Input extends Names<Values>, Result>(
    name: Name,
    inputs: readonly Input[],
    compute: (inputs: Pick<Values, Input>, clock: Clock) => Result,
  ): ViewBuilder<WithProperty<Values, Name, Result>, Documents> {
    return new ViewBuilder(
      withField(this.viewDefinition, defineDerivedField(this.viewDefinition, name, inputs, compute)),
    )
  }

  /** A key has documents only while its root row exists and every such condition holds. */
  liveWhen<Input extends Names<Values>>(
    inputs: readonly Input[],
    condition: (inputs: Pick<Values, Input>, clock: Clock) => boolean,
  ): ViewBuilder<Values, Documents> {
    const conditions = [
      ...this.viewDefinition.conditions,
      defineDerivedField(this.viewDefinition, 'liveWhen', inputs, condition),
    ]
    return new ViewBuilder({ ...this.viewDefinition, conditions })
  }

  /** A collection of documents with the given fields, served at `/v1/<name>`. */
  output<Name extends string, Field extends Names<Values>>(
    name: Name,
    options: OutputOptions<Field, NoInfer<Field & ScalarNames<Values>>>,
  ): ViewBuilder<Values, WithProperty<Documents, Name, Simplify<Pick<Values, Field>>>> {
    const { outputs } = this.viewDefinition
    assertValidName('output', name)
    for (const query of Object.keys(options.queries ?? {})) assertValidName('query', query)
    for (const alias of Object.keys(options.merge ?? {})) assertValidName('merge', alias)
    const output = defineOutput(
      name,
      outputs.length,
      getFields(this.viewDefinition, 'field', options.fields),
      options,
    )
    return new ViewBuilder({ ...this.viewDefinition, outputs: [...outputs, output] })
  }
}

export interface ViewOptions {
  /** Increment it when documents should change. Thor then rebuilds them all. */
  readonly version: number
  /** Defaults to `'integer'`. */
  readonly key?: KeyType
}

/** Starts the definition of a view: a set of documents that share a key, with one actor for each key. */
export function view(name: string, viewOptions: ViewOptions) {
  assertValidName('view', name)
  assertKnownOptions(`View "${name}"`, viewOptions, { version: true, key: true })
  const { version, key: keyType = 'integer' } = viewOptions
  const definition = { name, version, keyType, sections: [], fields: [], conditions: [], outputs: [] }
  return {
    /** A key has documents only if this section has a row. Its first route's table must contain every key. */
    root<Name extends string, DB, R extends Row>(
      section: Name,
      source: DatabaseSource<DB>,
      options: QueryOptions<DB, R>,
    ): ViewBuilder<Record<Name, WithoutKey<R>>, object> {
      return new ViewBuilder(withSection(definition, section, 'one', source, options))
    },
  }
}

function withSection<DB>(
  definition: ViewDefinition,
  name: string,
  shape: 'one' | 'many',
  source: Source,
  options: SectionOptions<DB> | undefined,
): ViewDefinition {
  if (source.kind !== 'inbox') assertValidName('source', source.name)
  assertKnownOptions(`Section "${name}"`, options, {
    load: true,
    dirty: true,
    refresh: true,
    minIntervalMs: true,
  })
  const bit = 1n << BigInt(definition.sections.length)
  const sections = [...definition.sections, defineSection({ name, bit }, source, options)]
  return withField({ ...definition, sections }, { name, shape, sections: bit })
}

function withField(definition: ViewDefinition, field: FieldDefinition): ViewDefinition {
  assertValidName('section or value', field.name)
  const subject = `View "${definition.name}"`
  if (field.name === 'key') throw createDefinitionError(subject, 'the name "key" is reserved.')
  if (definition.fields.some(({ name }) => name === field.name)) {
    throw createDefinitionError(subject, `a section or value named "${field.name}" is already declared.`)
  }
  return { ...definition, fields: [...definition.fields, field] }
}

function defineDerivedField(
  definition: ViewDefinition,
  name: string,
  inputNames: readonly string[],
  compute: (inputs: never, clock: Clock) => unknown,
): FieldDefinition {
  const inputs = getFields(definition, 'input', inputNames)
  return {
    name,
    sections: unionSections(inputs.map((input) => input.sections)),
    derivation: { inputs, compute: compute as (inputs: FieldValues, clock: Clock) => unknown },
  }
}

function getFields(
  definition: ViewDefinition,
  role: 'input' | 'field',
  names: readonly string[],
): FieldDefinition[] {
  return names.map((name) => {
    const field = definition.fields.find((candidate) => candidate.name === name)
    if (field) return field
    const declaredNames = definition.fields.map((candidate) => candidate.name).join(', ')
    throw createDefinitionError(
      `View "${definition.name}"`,
      `${role} "${name}" is not declared before this call. Declared: ${declaredNames}.`,
    )
  })
}

/** Names appear in URLs, collection names, names of database objects and environment variables, and must suit all. */
export function assertValidName(kind: string, name: string): void {
  if (/^[A-Za-z]\w{0,39}$/.test(name)) return
  throw new ThorError(
    'bad-view',
    `The ${kind} name "${name}" must be a letter followed by up to 39 letters, digits or underscores.`,
  )
}
