import { type KeyType, quoteValue } from '../core/key.ts'
import { createDefinitionError } from './definition-error.ts'

/** A value that can be indexed. */
export type Scalar = string | number | bigint | boolean | Date | null
export type Direction = 'asc' | 'desc'
export type ParameterType = KeyType | 'boolean'

/** The indexed fields, in sort order. The key breaks ties, in the direction of the last field. */
export type IndexOptions<Field extends string = string> = { readonly [Name in Field]?: Direction }

export interface DeclaredQueryOptions<Field extends string = string, IndexName extends string = string> {
  readonly index: IndexName
  /** Fields whose value is a request parameter. Together with `where`, they must be a prefix of the index. */
  readonly by?: { readonly [Name in Field]?: ParameterType }
  /** Fields whose value is fixed. */
  readonly where?: { readonly [Name in Field]?: Scalar }
  /** The fields of each result; defaults to all. If the index covers them, no document is fetched. */
  readonly fields?: readonly Field[]
  /** Returns only the first document instead of a page. */
  readonly first?: boolean
}

/** A `field` is a field of the output, or the path of a sort key. */
export type DeclaredIndex = readonly { readonly field: string; readonly direction: Direction }[]

export interface DeclaredQuery {
  readonly name: string
  /** As declared. It sorts decimal strings by bytes. */
  readonly index: DeclaredIndex
  /** `index` with the sort key of each field that follows the equalities, which sorts decimal strings by value. */
  readonly sortKeyIndex: DeclaredIndex
  /** The equality filters, one for each field of the index prefix. */
  readonly equalities: readonly (
    | { readonly field: string; readonly type: ParameterType }
    | { readonly field: string; readonly value: Scalar }
  )[]
  readonly fields: readonly string[]
  readonly first: boolean
}

const PAGING_PARAMETERS = ['limit', 'after']
const PARAMETER_TYPES = ['integer', 'text', 'uuid', 'boolean']
/** MongoDB allows 32 fields in an index, and Thor adds the live flag and the key. */
const MAX_INDEX_FIELDS = 30

export const getKeyDirection = (index: DeclaredIndex): Direction => index.at(-1)?.direction ?? 'asc'

export function defineIndex(
  name: string,
  options: IndexOptions,
  outputFields: readonly string[],
): DeclaredIndex {
  const createError = (problem: string) => createDefinitionError(`Index "${name}"`, problem)
  const index = Object.entries(options).map(([field, direction]) => {
    if (!outputFields.includes(field)) {
      throw createError(`field "${field}" is not in the output; expected one of ${outputFields.join(', ')}.`)
    }
    if (direction !== 'asc' && direction !== 'desc') {
      throw createError(`field "${field}" has direction ${quoteValue(direction)}; expected "asc" or "desc".`)
    }
    return { field, direction }
  })
  if (index.length === 0 || index.length > MAX_INDEX_FIELDS) {
    throw createError(`${index.length} fields are declared; expected 1 to ${MAX_INDEX_FIELDS}.`)
  }
  return index
}

export function defineQuery(
  name: string,
  options: DeclaredQueryOptions,
  indexes: ReadonlyMap<string, DeclaredIndex>,
  outputFields: readonly string[],
): DeclaredQuery {
  const { by = {}, where = {}, fields = outputFields, first = false } = options
  const createError = (problem: string) => createDefinitionError(`Query "${name}"`, problem)
  const index = indexes.get(options.index)
  if (!index) throw createError(`index "${options.index}" is not declared in the output's "indexes".`)

  const filterFields = [...Object.keys(by), ...Object.keys(where)]
  const indexPrefix = index.slice(0, filterFields.length).map(({ field }) => field)
  if (
    indexPrefix.length < filterFields.length ||
    !indexPrefix.every((field) => filterFields.includes(field))
  ) {
    throw createError(
      `"by" and "where" filter on ${filterFields.join(', ')}; expected the first fields of the index (${indexPrefix.join(', ')}).`,
    )
  }
  const unknownField = fields.find((field) => !outputFields.includes(field))
  if (unknownField) {
    throw createError(
      `field "${unknownField}" is not in the output; expected one of ${outputFields.join(', ')}.`,
    )
  }

  const equalities = indexPrefix.map((field) => {
    if (Object.hasOwn(where, field)) return { field, value: where[field] ?? null }
    const type = by[field] as ParameterType
    if (PAGING_PARAMETERS.includes(field)) {
      throw createError(`"by.${field}" collides with the paging parameter "${field}". Rename the field.`)
    }
    if (!PARAMETER_TYPES.includes(type)) {
      throw createError(
        `"by.${field}" is ${quoteValue(type)}; expected one of ${PARAMETER_TYPES.join(', ')}.`,
      )
    }
    return { field, type }
  })
  const sortKeyIndex = addSortKeys(index, equalities.length)
  if (sortKeyIndex.length > MAX_INDEX_FIELDS) {
    throw createError(
      `index "${options.index}" has ${sortKeyIndex.length} fields, counting each sort field twice; expected at most ${MAX_INDEX_FIELDS}.`,
    )
  }
  return { name, index, sortKeyIndex, equalities, fields, first }
}

/** Each field follows its sort key. It orders the values that have no key, and keeps a query covered. */
function addSortKeys(index: DeclaredIndex, equalityCount: number): DeclaredIndex {
  return index.flatMap((entry, position) => {
    if (position < equalityCount) return entry
    const direction: Direction = entry.direction === 'asc' ? 'desc' : 'asc'
    return [{ field: `_thor.sortKeys.${entry.field}`, direction }, entry]
  })
}

/** Returns the values of `document` for the fields of `index`. An absent value is null. */
export function getIndexValues(index: DeclaredIndex, document: object): Scalar[] {
  const getValue = (path: string) =>
    path.split('.').reduce<unknown>((parent, name) => parent?.[name as keyof object], document)
  return index.map(({ field }) => (getValue(field) ?? null) as Scalar)
}
