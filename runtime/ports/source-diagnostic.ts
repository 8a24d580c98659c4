import { ThorError } from '../../actors/core/error.ts'
import type { Source } from '../../actors/view/source.ts'

/**
 * An error would make documents wrong or silently stale, so Thor refuses to start.
 * A warning only risks that, or costs time or disk space.
 */
export type Severity = 'error' | 'warning'

/** A problem in the configuration of a source, or in a query that runs on it. */
export interface SourceDiagnostic {
  readonly severity: Severity
  readonly problem: string
  /** The statements that fix the problem, if SQL can. */
  readonly sql?: string
  /**
   * If true, the script of `thor check --sql` has `sql` as a comment and does not run it, because it
   * is optional or its effect reaches beyond this database.
   */
  readonly isSqlAdvisory?: boolean
}

/** Throws one `unsafe-source` error that lists each distinct error with its SQL. Ignores warnings. */
export function throwOnErrors(source: Source, diagnostics: Iterable<SourceDiagnostic>): void {
  const errors = [...diagnostics].filter(({ severity }) => severity === 'error')
  const entries = new Set(errors.map(({ problem, sql }) => `\n-- ${problem}${sql ? `\n${sql}` : ''}`))
  if (entries.size === 0) return
  throw new ThorError('unsafe-source', `Source "${source.name}" is misconfigured:${[...entries].join('')}`)
}
