import { ThorError } from '../core/error.ts'
import { assertKnownOptions } from './known-options.ts'
import { assertNoSourceConflicts } from './source-conflicts.ts'
import { compileView, type View } from './view.ts'
import type { ViewDefinition } from './view-definition.ts'

/** The default export of `thor.config.ts`. */
export interface Config {
  readonly views: readonly { readonly viewDefinition: ViewDefinition }[]
}

export function defineConfig(config: Config): Config {
  assertKnownOptions('defineConfig()', config, { views: true })
  return config
}

export function compileViews(config: Config): View[] {
  if (
    !Array.isArray(config?.views) ||
    config.views.length === 0 ||
    config.views.some((view) => !view?.viewDefinition)
  ) {
    throw new ThorError(
      'bad-config',
      'The config must have `export default defineConfig({ views: [...] })`, with at least one view.',
    )
  }
  const views = config.views.map(({ viewDefinition }) => compileView(viewDefinition))
  const outputs = views.flatMap((view) => view.outputs)
  const sections = views.flatMap((view) => view.sections)
  const inboxes = new Set(sections.map(({ source }) => source).filter(({ kind }) => kind === 'inbox'))
  const topics = new Set(sections.flatMap(({ topicRoutes }) => topicRoutes.map(({ topic }) => topic)))

  assertUniqueNames('views', views)
  assertUniqueNames('outputs', outputs)
  // Each inbox or topic has one consumer for all its sections, so two with one name would share offsets.
  assertUniqueNames('inboxes', inboxes)
  assertUniqueNames('topics', topics, 'Define it once, and use it in every route.')
  assertNoSourceConflicts(views)
  return views
}

function assertUniqueNames(kind: string, items: Iterable<{ name: string }>, remedy = 'Rename one.'): void {
  const names = Array.from(items, ({ name }) => name)
  const duplicate = names.find((name, index) => names.indexOf(name) !== index)
  if (duplicate) throw new ThorError('bad-config', `Two ${kind} are named "${duplicate}". ${remedy}`)
}
