import { DOCUMENT_FORMAT, type Stamp, type Stamps } from '../core/stamp.ts'
import type { FieldDefinition, Output } from '../view/output.ts'
import type { SectionSet } from '../view/section.ts'
import type { View } from '../view/view.ts'

/** The fields that a rebuild computes for one output's document. */
export interface OutputPlan {
  readonly output: Output
  readonly previous: Stamp | null
  readonly isFull: boolean
  readonly fields: readonly FieldDefinition[]
}

export interface RebuildPlan {
  readonly outputPlans: readonly OutputPlan[]
  /** The sections to read. */
  readonly sections: SectionSet
}

/** If any output is owed, all outputs are affected, since the same failure may have prevented their writes. */
export function getAffectedOutputs(view: View, dirty: SectionSet, stamps: Stamps): readonly Output[] {
  if (dirty & view.livenessSections || stamps.some((stamp) => stamp?.owed)) return view.outputs
  return view.outputs.filter((output) => output.sections & dirty)
}

/** `stamps` must be loaded for every affected output. */
export function planRebuild(view: View, dirty: SectionSet, stamps: Stamps): RebuildPlan {
  let sections = view.livenessSections
  const outputPlans = getAffectedOutputs(view, dirty, stamps).map((output) => {
    const previous = stamps[output.index] ?? null
    const isFull = (dirty & view.livenessSections) !== 0n || !canPatch(view, previous)
    const fields = isFull ? output.fields : output.fields.filter((field) => field.sections & dirty)
    for (const field of fields) sections |= field.sections
    return { output, previous, isFull, fields }
  })
  return { outputPlans, sections }
}

function canPatch(view: View, stamp: Stamp | null): boolean {
  return (
    stamp?.live === true &&
    !stamp.owed &&
    stamp.definition === view.definitionId &&
    stamp.format === DOCUMENT_FORMAT
  )
}
