import { inspect } from 'node:util'
import type { Key } from '../../actors/core/key.ts'
import type { BuildResult } from '../../actors/document/build.ts'
import { compareFields, type FieldDifference } from '../../actors/document/compare-fields.ts'
import { RebuildError } from '../../actors/document/rebuild-error.ts'
import type { Output } from '../../actors/view/output.ts'
import { type SectionSet, unionSections } from '../../actors/view/section.ts'
import type { View } from '../../actors/view/view.ts'
import type { AuditFindingRecord, FindingKind } from '../ports/records.ts'
import type { StampedDocument } from '../ports/store.ts'

const MAX_REPORTED_FIELDS = 20
const MAX_VALUE_LENGTH = 120

/** A section with a `refresh` schedule is expected to be stale until its next run, so it is not compared. */
export const getRefreshedSections = (view: View): SectionSet =>
  unionSections(view.sections.filter(({ refresh }) => refresh).map(({ bit }) => bit))

/** Returns undefined if `stored` matches `fresh`. */
export function diffDocument(
  view: View,
  output: Output,
  key: Key,
  stored: StampedDocument | undefined,
  fresh: BuildResult | RebuildError,
): AuditFindingRecord | undefined {
  const stamp = stored?.stamp?.writtenAt instanceof Date ? stored.stamp : undefined
  const createFinding = (
    kind: FindingKind,
    differences: FieldDifference[] = [],
    error: string | null = null,
  ) => ({
    kind,
    output: output.name,
    key,
    fields: differences.slice(0, MAX_REPORTED_FIELDS).map(formatDifference),
    error,
    lastWrite: stamp
      ? { at: stamp.writtenAt.toISOString(), cause: stamp.cause, definition: stamp.definition }
      : null,
  })
  if (fresh instanceof RebuildError)
    return createFinding('failing', [], `${fresh.failedStage}: ${fresh.message}`)

  const ignoredSections = stamp?.definition === view.definitionId ? getRefreshedSections(view) : 0n
  if (stamp && stamp.live !== fresh.live && view.livenessSections & ignoredSections) return undefined

  if (!fresh.live) {
    const isTombstone = stamp?.live === false && Object.keys(stored?.fields ?? {}).length === 0
    return stored && !isTombstone ? createFinding('extra') : undefined
  }
  if (!stored || !stamp?.live) return createFinding('missing')
  const ignoredFields = output.fields
    .filter(({ sections }) => sections & ignoredSections)
    .map(({ name }) => name)
  const differences = compareFields(stored.fields, fresh.fields).filter(
    ({ path }) => !ignoredFields.includes(path[0] as string),
  )
  return differences.length > 0 ? createFinding('differing', differences) : undefined
}

const formatDifference = ({ path, stored, fresh }: FieldDifference) => ({
  path: path.join('.'),
  stored: formatValue(stored),
  fresh: formatValue(fresh),
})

function formatValue(value: unknown): string | null {
  if (value === undefined) return null
  const text = inspect(value, { breakLength: Number.POSITIVE_INFINITY, compact: true })
  return text.length > MAX_VALUE_LENGTH ? `${text.slice(0, MAX_VALUE_LENGTH)}…` : text
}
