import { ThorError } from '../../../actors/core/error.ts'
import { getDatabaseSources } from '../../../actors/view/accessors.ts'
import type { View } from '../../../actors/view/view.ts'
import type { SourceConnector } from '../../../runtime/ports/source-connector.ts'
import { createSystemEnvironment } from '../../../runtime/process/environment.ts'
import { SourceConnectors } from '../../../runtime/process/profiles/source-connectors.ts'
import {
  formatDiagnostics,
  formatFixScript,
  type ReportedDiagnostic,
  toReportedDiagnostics,
} from '../common/diagnostics.ts'
import { EXIT_CODES } from '../common/exit.ts'
import { loadViews } from '../common/load-views.ts'
import { createLogger } from '../common/logger.ts'

interface CheckOptions {
  readonly config: string
  readonly source?: string
  readonly sql?: boolean
  readonly strict?: boolean
  readonly json?: boolean
}

export async function runCheck(options: CheckOptions): Promise<void> {
  const views = await loadViews(options.config)
  assertValidSourceOption(views, options)
  const diagnostics = await checkViews(views, options.source)
  const ok = diagnostics.every(({ severity }) => severity === 'warning' && !options.strict)
  if (options.json) console.log(JSON.stringify({ ok, findings: diagnostics }, null, 2))
  else console.log(options.sql ? formatFixScript(diagnostics) : formatDiagnostics(diagnostics))
  // With --sql the script is the result, so a pipeline that runs it must not fail.
  if (!ok && !options.sql) process.exitCode = EXIT_CODES.problemFound
}

/** Checks every database source of `views`, or only the one named `sourceName`. */
export async function checkViews(views: readonly View[], sourceName?: string): Promise<ReportedDiagnostic[]> {
  const sources = getDatabaseSources(views).filter(({ name }) => name === (sourceName ?? name))
  const env = createSystemEnvironment(createLogger('silent'))
  await using connectors = new SourceConnectors({ env, variables: process.env, views })
  return await checkConnectors(await connectors.connect(sources))
}

export async function checkConnectors(connectors: readonly SourceConnector[]): Promise<ReportedDiagnostic[]> {
  const checks = connectors.map(async (connector) =>
    toReportedDiagnostics(connector.source, await connector.checkConfiguration()),
  )
  return (await Promise.all(checks)).flat()
}

function assertValidSourceOption(views: readonly View[], { source, sql }: CheckOptions): void {
  const names = getDatabaseSources(views).map(({ name }) => name)
  const expected = `one of: ${names.join(', ')}`
  if (source !== undefined && !names.includes(source))
    throw new ThorError('bad-request', `--source is "${source}"; expected ${expected}.`)
  if (source === undefined && sql && names.length > 1)
    throw new ThorError(
      'bad-request',
      `--sql prints the script of one database. Pass --source with ${expected}.`,
    )
}
