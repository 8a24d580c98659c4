import { getErrorMessage } from '../../../../actors/core/error.ts'
import { getChangeTopics, type Source } from '../../../../actors/view/source.ts'
import type { View } from '../../../../actors/view/view.ts'
import type { SchemaChange, SchemaComparison, SourceCheckpoint } from '../../../ports/change-source.ts'
import type { SourceDiagnostic } from '../../../ports/source-diagnostic.ts'
import { checkQueries } from '../checks/queries.ts'
import { hasSqlState, LOCK_NOT_AVAILABLE } from '../connection/sql-state.ts'
import type { PostgresDatabase } from '../database.ts'
import type { CatalogSnapshot } from './catalog-snapshot.ts'
import { type ColumnTypes, detectTableEvents, type TableEvent } from './ddl-detection.ts'
import { DependencyTracker, type TrackedSection } from './dependency-tracker.ts'
import { findChangedObjects, type ObjectDefinitions } from './query-dependencies.ts'

/** A fix such as a grant or an index does not change the catalog version, so errors are checked again. */
const RECHECK_INTERVAL_MS = 30_000
/** Shorter than `deadlock_timeout`, so that Thor yields to a migration. */
const LOCK_TIMEOUT_MS = 100
/** The objects after whose change PostgreSQL itself invalidates prepared statements. */
const RELATION_OBJECT = /^(column|table|view) /

/**
 * Any change of an operator makes every session parse and plan its prepared statements again. PostgreSQL does
 * not do that for a renamed enum value, a new overload, or a function that a constant-folded call has used.
 */
const INVALIDATE_PLANS_STATEMENTS = [
  'set local synchronous_commit = off',
  'create operator pg_temp.=== (function = pg_catalog.int4eq, leftarg = int4, rightarg = int4)',
  'drop operator pg_temp.=== (int4, int4)',
  // Other sessions are notified only of a commit.
  'commit',
]

/** Stored as JSON, as the checkpoint's `schema`. */
interface StoredSchema {
  readonly columnTypes?: ColumnTypes
  /** By `TrackedSection.id`. */
  readonly sections?: Readonly<Record<string, ObjectDefinitions>>
}

interface Dependencies {
  readonly database: PostgresDatabase
  readonly source: Source
  readonly views: readonly View[]
}

/** Detects DDL that changes the result of a section without a change event, and tells which sections it affects. */
export class SchemaMonitor {
  readonly #dependencies: Dependencies
  readonly #tracker: DependencyTracker
  #lastCheck?: { catalogVersion: string; atMs: number; errors: readonly SourceDiagnostic[] }
  /** The stored and the resulting schema of the last comparison. */
  #knownSchemas: readonly (string | undefined)[] = []

  constructor({ database, source, views }: Dependencies) {
    this.#dependencies = { database: database.withLockTimeout(LOCK_TIMEOUT_MS), source, views }
    this.#tracker = new DependencyTracker(this.#dependencies)
  }

  /** `captureEvents` are those that only the caller can detect. */
  async compare(
    catalog: CatalogSnapshot,
    checkpoint: SourceCheckpoint,
    captureEvents: readonly TableEvent[] = [],
  ): Promise<SchemaComparison> {
    const { database, source } = this.#dependencies
    const stored: StoredSchema = JSON.parse(checkpoint.schema ?? '{}')
    const { layout, columnTypes, hasNewTables, events } = await detectTableEvents(database.sql, catalog, {
      storedLayout: checkpoint.layout,
      storedColumnTypes: stored.columnTypes,
      capturesTruncates: !getChangeTopics(source),
    })

    // Another router has analyzed the sections. If a cached analysis disagreed, the two would start sweeps in turn.
    const isStoredByOtherRouter = !this.#knownSchemas.includes(checkpoint.schema)
    const { errors = [], atMs = 0 } = this.#lastCheck ?? {}
    const isRecheckDue = errors.length > 0 && Date.now() - atMs > RECHECK_INTERVAL_MS
    if (isStoredByOtherRouter || isRecheckDue) this.#tracker.invalidate()

    let hasStalePlans = false
    const sections: Record<string, ObjectDefinitions> = {}
    const changes: SchemaChange[] = []
    for (const trackedSection of await this.#tracker.readSections()) {
      const { id, view, section } = trackedSection
      const previous = stored.sections?.[id]
      const current = trackedSection.definitions ?? previous ?? {}
      sections[id] = current
      const changedObjects = findChangedObjects(previous ?? current, current)
      hasStalePlans ||= changedObjects.some((object) => !RELATION_OBJECT.test(object))
      const sectionEvents = [
        ...[...events, ...captureEvents].filter((event) =>
          isAffected(trackedSection, current, event, catalog),
        ),
        ...changedObjects.map((object) => ({
          cause: `the ${object} changed.`,
          isLoss: false,
        })),
      ]
      changes.push(...sectionEvents.map((event) => ({ ...event, view: view.name, section: section.name })))
    }
    const schema = JSON.stringify({ columnTypes, sections } satisfies StoredSchema)
    this.#knownSchemas = [checkpoint.schema, schema]
    return {
      layout,
      schema,
      hasNewTables,
      changes,
      queryErrors: await this.#findQueryErrors(catalog, isRecheckDue),
      invalidatePlans: hasStalePlans ? () => this.#invalidatePlans() : undefined,
    }
  }

  async #invalidatePlans(): Promise<void> {
    await this.#dependencies.database.executeAndRollBack(INVALIDATE_PLANS_STATEMENTS).catch((error) => {
      throw new Error(
        `CREATE OPERATOR or DROP OPERATOR in pg_temp failed (${getErrorMessage(error)}), so prepared statements may use an old definition for up to 10 minutes. Allow both for Thor's role, and run "thor audit --repair" after that time.`,
      )
    })
  }

  /** DDL can make a query invalid, or make an SQL view read a table that no route watches. */
  async #findQueryErrors(
    catalog: CatalogSnapshot,
    isRecheckDue: boolean,
  ): Promise<readonly SourceDiagnostic[]> {
    const { database, source, views } = this.#dependencies
    const { analyzedVersion: catalogVersion, analysisError } = this.#tracker
    const errors = this.#lastCheck?.errors ?? []
    if (analysisError) return [...errors, toAnalysisDiagnostic(analysisError)]
    if (catalogVersion === undefined) return errors
    if (catalogVersion === this.#lastCheck?.catalogVersion && !isRecheckDue) return errors
    const diagnostics = await checkQueries(database, catalog, views, source).catch((error) =>
      hasSqlState(error, LOCK_NOT_AVAILABLE) ? undefined : [toAnalysisDiagnostic(error)],
    )
    if (!diagnostics) return errors
    this.#lastCheck = {
      catalogVersion,
      atMs: Date.now(),
      errors: diagnostics.filter(({ severity }) => severity === 'error'),
    }
    return this.#lastCheck.errors
  }
}

const toAnalysisDiagnostic = (error: unknown): SourceDiagnostic => ({
  severity: 'error',
  problem: `Thor could not analyze the queries through a temporary view (${getErrorMessage(error)}). Schema changes are swept once it can.`,
})

function isAffected(
  { section }: TrackedSection,
  definitions: ObjectDefinitions,
  { table, column }: TableEvent,
  { relations }: CatalogSnapshot,
): boolean {
  const readRelations = relations.filter(
    (relation) => relation.table === table && `table ${relation.name}` in definitions,
  )
  // A section may watch a table that it reads only through dynamic SQL.
  if (readRelations.length === 0) return section.routes.some((route) => route.table === table)
  return column === undefined || readRelations.some(({ name }) => `column ${name}.${column}` in definitions)
}
