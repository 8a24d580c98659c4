import { parseKey } from '../../../actors/core/key.ts'
import { getDatabaseSources, getView } from '../../../actors/view/accessors.ts'
import type { KeyExplanation } from '../../../runtime/audit/key-explainer.ts'
import { DEFAULT_OPTIONS } from '../../../runtime/base/options.ts'
import { createSystemEnvironment } from '../../../runtime/process/environment.ts'
import { createDevelopmentProfile } from '../../../runtime/process/profiles/development.ts'
import { SourceConnectors } from '../../../runtime/process/profiles/source-connectors.ts'
import { openStores } from '../../../runtime/process/profiles/stores.ts'
import { createServices } from '../../../runtime/process/services.ts'
import { toDisplayJson } from '../../../runtime/read-path/display-json.ts'
import { EXIT_CODES } from '../common/exit.ts'
import { formatFieldDifference } from '../common/format-field-difference.ts'
import { loadViews } from '../common/load-views.ts'
import { createLogger } from '../common/logger.ts'

export async function runExplain(
  viewName: string,
  keyText: string,
  options: { config: string; json?: boolean },
) {
  const views = await loadViews(options.config)
  const view = getView(views, viewName)
  const key = parseKey(view.keyType, keyText)
  const variables = process.env
  const mongoUrl = variables.THOR_MONGO_URL?.trim()
  const env = createSystemEnvironment(createLogger('silent'))
  const resources = new AsyncDisposableStack()
  try {
    const connectors = resources.use(new SourceConnectors({ env, variables, views, isReadOnly: true }))
    await connectors.connect(getDatabaseSources([view]))
    const { ports } = await createDevelopmentProfile(env, [view], connectors)
    const store = mongoUrl
      ? await openStores([view], { mongoUrl, variables }, { isWriter: false, resources })
      : ports.store
    const { keyExplainer } = createServices(
      { ...ports, store },
      [view],
      DEFAULT_OPTIONS,
      [],
      AbortSignal.abort(),
    )
    const explanation = await keyExplainer.explain(view, key, { compareWithStore: Boolean(mongoUrl) })
    console.log(options.json ? toDisplayJson(explanation, 2) : formatExplanation(explanation))
    const hasProblem = explanation.outputs.some(({ error, stored }) => error || (stored ?? 'same') !== 'same')
    if (hasProblem) process.exitCode = EXIT_CODES.problemFound
  } finally {
    await resources.disposeAsync()
  }
}

const indentLines = (text: string) => text.replace(/^/gm, '  ')

function formatExplanation({ view, key, live, reason, inputs, sections, outputs }: KeyExplanation): string {
  const state = live === null ? 'could not be built' : live ? 'is live' : 'is not live'
  return [
    `${view} ${key} ${state}. ${reason}`,
    ...(inputs ? [indentLines(`It was given ${toDisplayJson(inputs)}`)] : []),
    ...sections.flatMap(({ name, source, sql, parameters, tookMs, rows, error }) => [
      `\nsection ${name}, from ${source}: ${error ?? `${rows} ${rows === 1 ? 'row' : 'rows'} in ${tookMs} ms`}`,
      ...(sql ? [indentLines(`${sql}\n-- with ${toDisplayJson(parameters)}`)] : []),
    ]),
    ...outputs.flatMap(({ name, document, error, wakeAt, stored, differences }) => [
      `\noutput ${name}`,
      indentLines(error ? `failed at ${error}` : document ? toDisplayJson(document, 2) : 'no document'),
      `  next wake-up: ${wakeAt?.toISOString() ?? 'none'}`,
      ...(error ? [] : [`  stored: ${stored ?? 'not compared, since THOR_MONGO_URL is not set'}`]),
      ...differences.map((difference) => `    ${formatFieldDifference(difference)}`),
    ]),
  ].join('\n')
}
