import type { QuerySection } from '../../actors/view/section.ts'
import type { DatabaseSource } from '../../actors/view/source.ts'
import type { View } from '../../actors/view/view.ts'
import type { QueryExpansionRecord } from '../ports/query-expansion.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { SourceDatabase } from '../ports/source-database.ts'

interface Dependencies {
  readonly records: RecordCollection<QueryExpansionRecord>
  readonly getDatabase: (source: DatabaseSource) => SourceDatabase
}

/**
 * Fixes the columns that a wildcard selects, so that only a new definition publishes a new column. The first
 * process that deploys a definition records the expansion of its queries, and every process runs that one.
 */
export class QueryExpansions {
  readonly #dependencies: Dependencies
  readonly #applications = new Map<QuerySection, Promise<void>>()
  /** False in a process that only previews a definition, such as `thor audit`. */
  #isRecording = false

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Call it when this process deploys `views`. It never rejects: the section's next read tries again. */
  async startRecording(views: readonly View[]): Promise<void> {
    this.#isRecording = true
    this.#applications.clear()
    await Promise.allSettled(
      views.flatMap((view) =>
        view.sections.map((section) => 'query' in section && this.apply(view, section)),
      ),
    )
  }

  /** Resolves once the section's database runs the recorded expansion, if there is one. */
  apply(view: View, section: QuerySection): Promise<void> {
    return this.#applications.getOrInsertComputed(section, () =>
      this.#applyRecorded(view, section).catch((error) => {
        this.#applications.delete(section)
        throw error
      }),
    )
  }

  async #applyRecorded(view: View, section: QuerySection): Promise<void> {
    const { records, getDatabase } = this.#dependencies
    const { wildcards } = getDatabase(section.source)
    if (!wildcards) return
    const id = `${view.name}/${view.definitionId}/${section.name}`
    const [record] = await records.find({ id })
    if (record) return wildcards.useExpansion(section, record.fragments)
    const fragments = this.#isRecording && (await wildcards.expand(view, section))
    if (!fragments) return
    // Another process may record its own first, so the record is read again.
    await records.upsert([{ id, set: {}, initial: { fragments } }])
    return this.#applyRecorded(view, section)
  }
}
