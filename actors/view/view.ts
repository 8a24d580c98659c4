import { createDefinitionError } from './definition-error.ts'
import { computeFingerprint } from './fingerprint.ts'
import { getMergedOutputs } from './output.ts'
import type { Route } from './route.ts'
import { type QuerySection, type Section, type SectionSet, unionSections } from './section.ts'
import type { Source } from './source.ts'
import type { ViewDefinition } from './view-definition.ts'

/** A table route together with the section that it invalidates. */
export interface BoundRoute extends Route {
  /** Identifies the route in stored sweeps and in metrics. */
  readonly id: string
  readonly section: Section
}

/** A validated view, with the derived properties that the runtime uses. */
export interface View extends ViewDefinition {
  /** `<version>-<fingerprint>`. A document with another definition is rebuilt in full. */
  readonly definitionId: string
  readonly root: QuerySection
  readonly allSections: SectionSet
  /** The sections that decide whether a key is live. */
  readonly livenessSections: SectionSet
  readonly sources: readonly Source[]
  readonly boundRoutes: readonly BoundRoute[]
}

export function compileView(viewDefinition: ViewDefinition): View {
  const { name, version, sections, conditions, outputs } = viewDefinition
  const root = sections[0] as QuerySection
  if (outputs.length === 0) {
    throw createDefinitionError(`View "${name}"`, 'no output is declared. Add one with .output().')
  }
  if (!root.routes[0] || root.routes[0].lookup) {
    throw createDefinitionError(
      `View "${name}"`,
      `the first route of root section "${root.name}" must be on(table).key(column), for the table that contains every key.`,
    )
  }
  // Throws if an output merges an unknown output.
  for (const output of outputs) getMergedOutputs(outputs, output)
  return {
    ...viewDefinition,
    definitionId: `${version}-${computeFingerprint(viewDefinition)}`,
    root,
    allSections: unionSections(sections.map((section) => section.bit)),
    livenessSections: unionSections([root.bit, ...conditions.map((condition) => condition.sections)]),
    sources: [...new Map(sections.map(({ source }) => [source.name, source])).values()],
    boundRoutes: sections.flatMap((section) =>
      section.routes.map((route, index) => ({
        ...route,
        id: `${section.name}.${index}.${route.table}`,
        section,
      })),
    ),
  }
}

/** Returns all sections if `names` is empty or has an unknown name, which another definition may have sent. */
export function getSectionSet(view: View, names: readonly string[] | null | undefined): SectionSet {
  if (!names?.length) return view.allSections
  return unionSections(
    names.map((name) => view.sections.find((section) => section.name === name)?.bit ?? view.allSections),
  )
}

export function getSectionNames(view: View, sections: SectionSet): string[] {
  return view.sections.filter((section) => section.bit & sections).map((section) => section.name)
}
