import { z } from 'zod'
import type { Output } from '../../../actors/view/output.ts'

/** The OpenAPI schema of a document of `output` that has `fieldNames`, and the merged outputs. */
export function createDocumentSchema(
  output: Output,
  fieldNames: readonly string[] = output.fields.map(({ name }) => name),
) {
  const names = [...fieldNames, ...output.merges.map(({ name }) => name)]
  return z.object({ key: z.string(), ...Object.fromEntries(names.map((name) => [name, z.unknown()])) })
}
