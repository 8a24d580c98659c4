import { ThorError } from '../core/error.ts'
import type { DatabaseSource } from './source.ts'
import type { View } from './view.ts'

export function getView(views: readonly View[], name: string): View {
  const view = views.find((candidate) => candidate.name === name)
  if (view) return view
  const viewNames = views.map((candidate) => candidate.name).join(', ')
  throw new ThorError(
    'unknown-view',
    `View ${JSON.stringify(name)} not found. Available views: ${viewNames}.`,
  )
}

/** Returns the database sources of `views`, deduplicated by name. */
export function getDatabaseSources(views: readonly View[]): DatabaseSource[] {
  const sources = views.flatMap((view) => view.sources).filter((source) => source.kind === 'database')
  return [...new Map(sources.map((source) => [source.name, source])).values()]
}

export function assertSectionsExist(view: View, names: readonly string[]): void {
  const sectionNames = view.sections.map(({ name }) => name)
  const unknownName = names.find((name) => !sectionNames.includes(name))
  if (unknownName === undefined) return
  throw new ThorError(
    'bad-request',
    `View "${view.name}" has no section ${JSON.stringify(unknownName)}. Its sections are: ${sectionNames.join(', ')}.`,
  )
}
