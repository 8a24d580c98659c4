import type { Stamp } from '../core/stamp.ts'
import { createDefinitionError } from './definition-error.ts'

export interface HistoryOptions<Field extends string = string> {
  readonly fields: readonly Field[]
  /** The path of a number in `fields`, such as `'price.final'`. Its minimum is served at `/v1/<output>/<key>/lowest`. */
  readonly lowest?: NoInfer<Field | `${Field}.${string}`>
  /** The store for the history entries. Defaults to the main store. */
  readonly store?: string
}

export interface StorageOptions<Field extends string = string> {
  /** Stores the documents in the MongoDB at `THOR_STORE_<NAME>_URL`. */
  readonly store?: string
  /** Records each visible change of the listed fields, served at `/v1/<output>/<key>/history`. */
  readonly history?: HistoryOptions<Field>
}

/** A document of the MongoDB view `<output>.live`. `Id` is `string` for text and UUID keys. */
export type LiveDocument<Fields, Id = bigint> = { _id: Id } & Fields

/** A document of the underlying collection. A tombstone has no fields, and an owed document may lack some. */
export type StoredDocument<Fields, Id = bigint> = { _id: Id; _thor: Stamp } & Partial<Fields>

export function defineStorage(
  outputName: string,
  outputFields: readonly string[],
  { store, history }: StorageOptions,
): StorageOptions {
  const subject = `Output "${outputName}"`
  assertValidStoreName(subject, 'store', store)
  if (history) assertValidHistory(subject, outputFields, history)
  return { store, history }
}

function assertValidStoreName(subject: string, option: string, name: string | undefined): void {
  if (name === undefined || /^[a-z][a-z\d_]{0,39}$/.test(name)) return
  throw createDefinitionError(
    subject,
    `"${option}" is "${name}"; expected a lower-case letter followed by up to 39 lower-case letters, digits or underscores.`,
  )
}

function assertValidHistory(
  subject: string,
  outputFields: readonly string[],
  { fields, lowest, store }: HistoryOptions,
): void {
  assertValidStoreName(subject, 'history.store', store)
  if (!fields?.length)
    throw createDefinitionError(subject, '"history.fields" has no fields; expected at least 1.')
  const unknownField = fields.find((field) => !outputFields.includes(field))
  if (unknownField) {
    throw createDefinitionError(
      subject,
      `"history.fields" contains "${unknownField}", which is not a field of the output (${outputFields.join(', ')}).`,
    )
  }
  if (lowest !== undefined && !fields.includes(lowest.split('.')[0] as string)) {
    throw createDefinitionError(
      subject,
      `"history.lowest" is "${lowest}", which is not a path in "history.fields" (${fields.join(', ')}).`,
    )
  }
}

/** Returns the named stores that contain the documents of `outputs`. */
export function getDocumentStoreNames(outputs: readonly StorageOptions[]): string[] {
  return [...new Set(outputs.flatMap(({ store }) => store ?? []))]
}

/** Returns the named stores that contain the documents or the history of `outputs`. */
export function getAllStoreNames(outputs: readonly StorageOptions[]): string[] {
  return getDocumentStoreNames(outputs.flatMap((output) => [output, { store: output.history?.store }]))
}
