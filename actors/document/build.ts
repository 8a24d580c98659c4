import { WakeUpTrackingClock } from '../view/clock.ts'
import type { FieldDefinition, FieldValues } from '../view/output.ts'
import type { SectionSet } from '../view/section.ts'
import type { View } from '../view/view.ts'
import { RebuildError } from './rebuild-error.ts'

/** The time of a read that has no snapshot of the root source. Compare it by identity. */
export const UNKNOWN_TIME = new Date(0)

/** The rows that the sources returned for one key. */
export interface SourceReadResult {
  /** The root source's time, read once with its snapshot. */
  now: Date
  /** By section name, without the `key` column. */
  readonly rows: Map<string, object[]>
  /** The sections that could not be read, and one of their unavailable sources. */
  missing?: { readonly sections: SectionSet; readonly source: string }
  error?: RebuildError
}

export interface BuildResult {
  readonly live: boolean
  readonly fields: FieldValues
  readonly validFrom: Date | undefined
  readonly wakeAt: Date | undefined
}

/** Evaluates liveness and, if the key is live, `fields`. Throws a RebuildError if the user's code throws. */
export function buildFields(
  view: View,
  fields: readonly FieldDefinition[],
  { now, rows }: SourceReadResult,
): BuildResult {
  const clock = new WakeUpTrackingClock(now)
  const derivedValues = new Map<FieldDefinition, unknown>()

  const evaluateFields = (definitions: readonly FieldDefinition[]): FieldValues => {
    const values: FieldValues = {}
    for (const field of definitions) values[field.name] = evaluateField(field)
    return values
  }

  const evaluateField = (field: FieldDefinition): unknown => {
    const { name, derivation } = field
    if (!derivation) return getSectionValue(field, rows.get(name) ?? [], clock)
    if (derivedValues.has(field)) return derivedValues.get(field)
    const inputs = evaluateFields(derivation.inputs)
    try {
      const value = derivation.compute(inputs, clock) ?? null
      derivedValues.set(field, value)
      return value
    } catch (error) {
      throw new RebuildError('compute', name, error, clock.wakeAt)
    }
  }

  const live = Boolean(rows.get(view.root.name)?.length) && view.conditions.every(evaluateField)
  const values = live ? evaluateFields(fields) : {}
  return { live, fields: values, validFrom: clock.validFrom, wakeAt: clock.wakeAt }
}

function getSectionValue(
  { name, shape }: FieldDefinition,
  rows: object[],
  clock: WakeUpTrackingClock,
): unknown {
  if (shape === 'many') return rows
  if (rows.length <= 1) return rows[0] ?? null
  const message = `Section "${name}" returned ${rows.length} rows for one key; expected at most 1.`
  throw new RebuildError('load', name, message, clock.wakeAt)
}
