import type { Key } from '../../actors/core/key.ts'
import { type BuildResult, buildFields, type SourceReadResult } from '../../actors/document/build.ts'
import { RebuildError } from '../../actors/document/rebuild-error.ts'
import type { FieldDefinition } from '../../actors/view/output.ts'
import type { SectionSet } from '../../actors/view/section.ts'
import type { View } from '../../actors/view/view.ts'
import type { SourceReader } from './source-reader.ts'

/** A secondary source is down, which says nothing about the key itself. */
export class SourceUnavailableError extends RebuildError {
  constructor(sourceName: string) {
    super('load', sourceName, `The source "${sourceName}" is down.`)
  }
}

/** Like `buildFields`, but returns the error of the read or of the build instead of throwing it. */
export function tryBuildFields(
  view: View,
  fields: readonly FieldDefinition[],
  result: SourceReadResult,
): BuildResult | RebuildError {
  if (result.error) return result.error
  if (result.missing) return new SourceUnavailableError(result.missing.source)
  try {
    return buildFields(view, fields, result)
  } catch (error) {
    if (error instanceof RebuildError) return error
    throw error
  }
}

/**
 * Builds each key's documents, in the order of the outputs, without writing them.
 * It omits the fields that depend on `skippedSections`, which must not decide liveness.
 */
export async function buildFreshDocuments(
  reader: SourceReader,
  view: View,
  keys: readonly Key[],
  skippedSections: SectionSet = 0n,
): Promise<Map<Key, BuildResult[] | RebuildError>> {
  const fieldsByOutput = view.outputs.map(({ fields }) =>
    fields.filter(({ sections }) => !(sections & skippedSections)),
  )
  const results = await reader.read(
    view,
    keys.map((key) => ({ key, sections: view.allSections & ~skippedSections })),
    'audit',
  )
  return new Map(
    results.entries().map(([key, result]) => {
      const builds = fieldsByOutput.map((fields) => tryBuildFields(view, fields, result))
      return [key, builds.find((build) => build instanceof RebuildError) ?? (builds as BuildResult[])]
    }),
  )
}
