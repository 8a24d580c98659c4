import type { DatabaseSource } from '../../../actors/view/source.ts'
import type { Severity, SourceDiagnostic } from '../../../runtime/ports/source-diagnostic.ts'

/** A diagnostic with its source, as the CLI prints it. */
export interface ReportedDiagnostic extends SourceDiagnostic {
  readonly source: DatabaseSource
  /** Returns the documented JSON form, which has no `isSqlAdvisory`. */
  toJSON(): object
}

export function toReportedDiagnostics(
  source: DatabaseSource,
  diagnostics: readonly SourceDiagnostic[],
): ReportedDiagnostic[] {
  return diagnostics.map((diagnostic) => {
    const { severity, problem, sql } = diagnostic
    return { ...diagnostic, source, toJSON: () => ({ source: source.name, severity, problem, sql }) }
  })
}

/** Formats each diagnostic with its SQL, and then the count of each severity. */
export function formatDiagnostics(diagnostics: readonly ReportedDiagnostic[]): string {
  const formatCount = (severity: Severity) => {
    const count = diagnostics.filter((diagnostic) => diagnostic.severity === severity).length
    return `${count} ${severity}${count === 1 ? '' : 's'}`
  }
  const entries = diagnostics.map(
    ({ source, severity, problem, sql }) =>
      `${severity} in ${source.name}: ${problem}${sql ? `\n${prefixLines('    ', sql)}` : ''}`,
  )
  return [...entries, `${formatCount('error')}, ${formatCount('warning')}.`].join('\n')
}

/** Returns a script that runs each distinct fix of one source once. Problems and advisory SQL are comments. */
export function formatFixScript(diagnostics: readonly ReportedDiagnostic[]): string {
  const emittedSql = new Set<string>()
  const entries = diagnostics.map(({ problem, sql, isSqlAdvisory }) => {
    const comment = prefixLines('-- ', problem)
    if (!sql || emittedSql.has(sql)) return comment
    emittedSql.add(sql)
    return `${comment}\n${isSqlAdvisory ? prefixLines('--   ', sql) : sql}`
  })
  const script = entries.join('\n') || '-- The source needs nothing.'
  const fixable = diagnostics.find(({ sql, isSqlAdvisory }) => sql && !isSqlAdvisory)
  return fixable ? fixable.source.dialect.wrapSetupScript(script) : script
}

const prefixLines = (prefix: string, text: string) => text.replace(/^/gm, prefix)
