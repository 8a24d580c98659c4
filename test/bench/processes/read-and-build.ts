import { DOCUMENT_FORMAT } from '../../../actors/core/stamp.ts'
import { buildFields } from '../../../actors/document/build.ts'
import { planRebuild } from '../../../actors/document/plan.ts'
import { getSectionSet } from '../../../actors/view/view.ts'
import { databaseSources, ports, view } from './setup.ts'

const currentStamps = view.outputs.map(() => ({
  live: true,
  definition: view.definitionId,
  format: DOCUMENT_FORMAT,
}))

/** Thor's own plan for these dirty sections, so that every implementation reads and writes the same data. */
export const createPlan = (sectionNames) =>
  planRebuild(view, getSectionSet(view, sectionNames), currentStamps)

/** Reads the sections of `plan` in one snapshot per database, and builds the documents of each output. */
export async function readAndBuild(meter, plan, keys) {
  const readResults = new Map(keys.map((key) => [key, { now: undefined, rows: new Map() }]))
  const plannedSections = view.sections.filter(
    ({ bit, source }) => bit & plan.sections && databaseSources.includes(source),
  )
  await Promise.all(
    [...Map.groupBy(plannedSections, ({ source }) => source)].map(async ([source, sections]) => {
      const requests = sections.map((section) => ({ section, keys }))
      const { now, rows } = await ports.getDatabase(source).readSections(view, requests)
      meter.recordReads(requests)
      for (const readResult of readResults.values()) readResult.now ??= now
      for (const [index, { name }] of sections.entries()) {
        for (const { key, ...row } of rows[index]) {
          const rowsBySection = readResults.get(String(key)).rows
          rowsBySection.get(name)?.push(row) ?? rowsBySection.set(name, [row])
        }
      }
    }),
  )
  return plan.outputPlans.map(({ output, fields }) => ({
    output,
    documents: keys.map((key) => ({ key, ...buildFields(view, fields, readResults.get(key)) })),
  }))
}
