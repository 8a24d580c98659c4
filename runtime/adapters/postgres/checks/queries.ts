import { KEY_SQL_TYPES } from '../../../../actors/dialects/postgres.ts'
import type { Route } from '../../../../actors/view/route.ts'
import type { QuerySection } from '../../../../actors/view/section.ts'
import type { Source } from '../../../../actors/view/source.ts'
import type { BatchQuery } from '../../../../actors/view/sql-dialect.ts'
import type { View } from '../../../../actors/view/view.ts'
import type { SourceDiagnostic } from '../../../ports/source-diagnostic.ts'
import type { CatalogSnapshot } from '../catalog/catalog-snapshot.ts'
import { hasSqlState } from '../connection/sql-state.ts'
import type { PostgresDatabase } from '../database.ts'
import { type AnalyzedSection, checkLookup, checkRootRoute, checkRouteCoverage } from './coverage.ts'
import {
  checkAggregateOrder,
  checkDateParameters,
  checkLimit,
  checkTotalOrder,
  checkUserDefinedCalls,
  checkVolatileCalls,
  checkWholeRowReads,
} from './determinism.ts'
import { checkIndexes } from './indexes.ts'
import { parseQuery } from './parsed-query.ts'
import { checkQueryPrivileges } from './privileges.ts'
import { QueryAnalysis } from './query-analysis.ts'

/** The SQLSTATE classes that a faulty query causes: unsupported feature, data, schema name, syntax or access. */
const QUERY_ERROR_CLASSES = ['0A', '22', '3F', '42']

/** Checks every load and lookup that `views` run on `source`. */
export async function checkQueries(
  database: PostgresDatabase,
  catalog: CatalogSnapshot,
  views: readonly View[],
  source: Source,
): Promise<SourceDiagnostic[]> {
  const diagnostics: SourceDiagnostic[] = []

  /** A query rule's `problem` is a sentence without its subject. This prepends `subject`. */
  async function checkQuery(
    subject: string,
    pendingQuery: BatchQuery | Promise<BatchQuery>,
    batchSqlType: string | undefined,
    applyRules: (analysis: QueryAnalysis) => Iterable<SourceDiagnostic>,
  ): Promise<void> {
    try {
      const query = await pendingQuery
      const analysis = new QueryAnalysis(await parseQuery(database, query, batchSqlType))
      const ruleDiagnostics: SourceDiagnostic[] = analysis.keyItem
        ? [
            ...applyRules(analysis),
            ...checkDateParameters(query),
            ...checkLimit(analysis),
            ...checkIndexes(analysis),
          ]
        : [{ severity: 'error', problem: 'selects no column named "key".' }]
      diagnostics.push(
        ...checkQueryPrivileges(catalog.role, analysis),
        ...ruleDiagnostics.map((diagnostic) => ({
          ...diagnostic,
          problem: `${subject} ${diagnostic.problem}`,
        })),
      )
    } catch (error) {
      if (!isQueryError(error)) throw error
      diagnostics.push({ severity: 'error', problem: `${subject} cannot run: ${error.message}.` })
    }
  }

  for (const view of views) {
    const sections = view.sections.filter((section) => section.source.name === source.name) as QuerySection[]
    for (const section of sections) {
      const sectionName = `${view.name}.${section.name}`
      const lookups = new Map<Route, QueryAnalysis>()
      for (const route of section.routes) {
        if (!route.lookup) continue
        await checkQuery(
          `The lookup of ${sectionName} from ${route.table}`,
          route.lookup,
          undefined,
          (lookup) => {
            lookups.set(route, lookup)
            return checkLookup(catalog, section, route, lookup)
          },
        )
      }
      await checkQuery(
        `The section ${sectionName}`,
        database.getEffectiveQuery(view, section),
        KEY_SQL_TYPES[view.keyType],
        (load) => checkLoad(catalog, { view, section, load, lookups }),
      )
    }
  }
  return diagnostics
}

function* checkLoad(catalog: CatalogSnapshot, analyzedSection: AnalyzedSection): Generator<SourceDiagnostic> {
  const { view, section, load } = analyzedSection
  const hasRefreshSchedule = section.refresh !== undefined
  if (!hasRefreshSchedule) yield* checkVolatileCalls(load)
  // If only topic messages dirty a section, their producer is responsible for announcing every change.
  const isTopicDriven = section.routes.length === 0 && section.topicRoutes.length > 0
  if (!hasRefreshSchedule && !isTopicDriven) {
    yield* checkRouteCoverage(catalog, analyzedSection)
    yield* checkUserDefinedCalls(load)
  }
  if (section === view.root) yield* checkRootRoute(catalog, analyzedSection)
  if (view.fields.some(({ name, shape }) => name === section.name && shape === 'many')) {
    yield* checkTotalOrder(load)
  }
  yield* checkAggregateOrder(load)
  yield* checkWholeRowReads(load)
}

export function isQueryError(error: unknown): error is Error {
  return QUERY_ERROR_CLASSES.some((errorClass) => hasSqlState(error, errorClass))
}
