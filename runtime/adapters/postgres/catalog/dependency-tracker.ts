import type { QuerySection } from '../../../../actors/view/section.ts'
import type { Source } from '../../../../actors/view/source.ts'
import type { BatchQuery } from '../../../../actors/view/sql-dialect.ts'
import type { View } from '../../../../actors/view/view.ts'
import { isQueryError } from '../checks/queries.ts'
import { hasSqlState, LOCK_NOT_AVAILABLE } from '../connection/sql-state.ts'
import type { PostgresDatabase } from '../database.ts'
import {
  extractIdentifiers,
  hashText,
  type ObjectDefinitions,
  readCatalogVersion,
  readQueryDependencies,
} from './query-dependencies.ts'

export interface TrackedSection {
  /** Includes a hash of the query, because only the dependencies of one query are comparable. */
  readonly id: string
  readonly view: View
  readonly section: QuerySection
  readonly query: BatchQuery
  /** Undefined if the query is invalid, or has not been analyzed since the catalog changed. */
  definitions?: ObjectDefinitions
}

interface Dependencies {
  readonly database: PostgresDatabase
  readonly source: Source
  readonly views: readonly View[]
}

/** Keeps the dependencies of a source's sections current. While no DDL affects them, that costs one query. */
export class DependencyTracker {
  /** What ended the last analysis, such as an event trigger's refusal. The next call continues it. */
  analysisError: unknown
  readonly #dependencies: Dependencies
  readonly #identifiers = new Set<string>()
  #sections: readonly TrackedSection[] | undefined
  #outdatedSections = new Set<TrackedSection>()
  #catalogVersion: string | undefined

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** The version of the catalog that every section was analyzed at. Undefined while one cannot be analyzed. */
  get analyzedVersion(): string | undefined {
    return this.#outdatedSections.size === 0 ? this.#catalogVersion : undefined
  }

  /** Makes the next `readSections` analyze every section. */
  invalidate(): void {
    this.#catalogVersion = undefined
  }

  async readSections(): Promise<readonly TrackedSection[]> {
    this.#sections ??= await this.#listSections()
    // The version is read first, so DDL during the analysis, or a newly found object, causes another analysis.
    const catalogVersion = await readCatalogVersion(this.#dependencies.database.sql, [...this.#identifiers])
    if (catalogVersion !== this.#catalogVersion) {
      this.#catalogVersion = catalogVersion
      this.#outdatedSections = new Set(this.#sections)
      for (const section of this.#sections) section.definitions = undefined
    }
    this.analysisError = undefined
    for (const section of this.#outdatedSections) {
      try {
        await this.#analyzeSection(section)
      } catch (error) {
        if (hasSqlState(error, LOCK_NOT_AVAILABLE)) continue
        if (!isQueryError(error)) {
          this.analysisError = error
          break
        }
      }
      this.#outdatedSections.delete(section)
    }
    return this.#sections
  }

  async #listSections(): Promise<TrackedSection[]> {
    const { database, source, views } = this.#dependencies
    const sections: TrackedSection[] = []
    for (const view of views) {
      for (const section of view.sections.filter(
        (section) => section.source.name === source.name,
      ) as QuerySection[]) {
        // The analysis of the unexpanded query reports the same error.
        const query = await database.getEffectiveQuery(view, section).catch(() => section.query)
        const text = query.fragments.join(' ')
        sections.push({ id: `${view.name}.${section.name}@${hashText(text)}`, view, section, query })
        for (const identifier of extractIdentifiers(text)) this.#identifiers.add(identifier)
      }
    }
    return sections
  }

  async #analyzeSection(section: TrackedSection): Promise<void> {
    const { view, query } = section
    const { definitions, identifiers } = await readQueryDependencies(
      this.#dependencies.database,
      query,
      view.keyType,
    )
    section.definitions = definitions
    for (const identifier of identifiers) this.#identifiers.add(identifier)
  }
}
