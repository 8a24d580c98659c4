import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec'

/** The structural keywords of JSON Schema. A boolean schema has none of them. */
interface JsonSchema {
  readonly $ref?: string
  readonly $defs?: Readonly<Record<string, JsonSchema>>
  readonly type?: string | readonly string[]
  readonly properties?: Readonly<Record<string, JsonSchema>>
  readonly additionalProperties?: JsonSchema
  readonly items?: JsonSchema
  readonly prefixItems?: readonly JsonSchema[]
  readonly allOf?: readonly JsonSchema[]
  readonly anyOf?: readonly JsonSchema[]
  readonly oneOf?: readonly JsonSchema[]
}

/**
 * Lists the path and the JSON types of each field that a schema accepts, in sorted order. Returns
 * undefined if the schema cannot be converted through Standard JSON Schema.
 *
 * The other keywords are not deterministic: a `pattern` or a union's encoding varies with the
 * library's version, and a `default` may be the result of a call such as `Date.now()`.
 */
export function listSchemaFields(schema: StandardSchemaV1): string[] | undefined {
  const root = toJsonSchema(schema)
  if (!root) return undefined
  const fields = new Set<string>()
  /** The path at which each reference was expanded. Expanding it only once terminates recursive schemas. */
  const expandedPaths = new Map([['#', '$']])

  function visit(node: JsonSchema | undefined, path: string): void {
    if (!node) return
    fields.add(path)
    for (const type of [node.type ?? []].flat()) fields.add(`${path}: ${type}`)
    for (const name of Object.keys(node.properties ?? {}).sort()) {
      visit(node.properties?.[name], `${path}[${JSON.stringify(name)}]`)
    }
    visit(node.additionalProperties, `${path}.*`)
    visit(node.items, `${path}[*]`)
    for (const [index, item] of (node.prefixItems ?? []).entries()) visit(item, `${path}[${index}]`)
    for (const member of [node.allOf, node.anyOf, node.oneOf].flat()) visit(member, path)
    if (node.$ref) visitReference(node.$ref, path)
  }

  function visitReference(reference: string, path: string): void {
    if (expandedPaths.has(reference)) {
      fields.add(`${path}: ${expandedPaths.get(reference)}`)
    } else {
      expandedPaths.set(reference, path)
      visit(root?.$defs?.[reference.replace('#/$defs/', '')], path)
    }
  }

  visit(root, '$')
  return [...fields].sort()
}

function toJsonSchema(schema: StandardSchemaV1): JsonSchema | undefined {
  const { jsonSchema } = schema['~standard'] as Partial<StandardJSONSchemaV1.Props>
  try {
    // Without `unrepresentable`, Zod throws for the whole schema if one field is a bigint or a Date.
    return jsonSchema?.input({ target: 'draft-2020-12', libraryOptions: { unrepresentable: 'any' } })
  } catch {
    return undefined
  }
}
