import { getErrorMessage } from '../../actors/core/error.ts'
import type { Key } from '../../actors/core/key.ts'
import { type SourceReadResult, UNKNOWN_TIME } from '../../actors/document/build.ts'
import { RebuildError } from '../../actors/document/rebuild-error.ts'
import type { FieldDefinition, FieldValues } from '../../actors/view/output.ts'
import type { Section } from '../../actors/view/section.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { DocumentComparison } from '../ports/peers.ts'
import type { DocumentStore } from '../ports/store.ts'
import { tryBuildFields } from '../sources/fresh-build.ts'
import type { SourceReader } from '../sources/source-reader.ts'
import { diffDocument } from './diff-document.ts'

export type KeyExplanation = Awaited<ReturnType<KeyExplainer['explain']>>

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly sourceReader: SourceReader
}

/** Builds one key from the sources and reports each step, without writing anything. */
export class KeyExplainer {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** The result is the JSON output of `thor explain`. */
  async explain(view: View, key: Key, { compareWithStore }: { compareWithStore: boolean }) {
    const { store, sourceReader } = this.#dependencies
    const sections = []
    for (const section of view.sections) sections.push(await this.#profileSection(view, section, key))
    const failedSection = sections.find(({ error }) => error !== null)
    const result: SourceReadResult = failedSection
      ? {
          now: UNKNOWN_TIME,
          rows: new Map(),
          error: new RebuildError('load', failedSection.name, failedSection.error),
        }
      : ((await sourceReader.read(view, [{ key, sections: view.allSections }], 'explanation')).get(
          key,
        ) as SourceReadResult)

    const outputs = []
    for (const output of view.outputs) {
      const fresh = tryBuildFields(view, output.fields, result)
      const build = fresh instanceof RebuildError ? undefined : fresh
      const stored = compareWithStore
        ? (await store.getCollection(view, output).readDocuments([key])).get(key)
        : undefined
      const finding = compareWithStore && build ? diffDocument(view, output, key, stored, build) : undefined
      outputs.push({
        name: output.name,
        document: build?.live ? { key, ...build.fields } : null,
        error: fresh instanceof RebuildError ? `${fresh.failedStage}: ${fresh.message}` : null,
        wakeAt: build?.wakeAt ?? null,
        stored: compareWithStore && build ? (finding?.kind ?? ('same' as const)) : null,
        differences: finding?.fields ?? [],
      })
    }
    return {
      view: view.name,
      key,
      now: failedSection ? null : result.now,
      ...explainLiveness(view, result),
      sections,
      outputs,
    }
  }

  /** The explanation for the console, with each output's stored fields beside the fresh ones. */
  async compareDocuments(view: View, key: Key): Promise<DocumentComparison> {
    const { reason, sections, outputs } = await this.explain(view, key, { compareWithStore: true })
    const storedByOutput = await Promise.all(
      view.outputs.map((output) => this.#dependencies.store.getCollection(view, output).readDocuments([key])),
    )
    return {
      reason,
      sections: sections.map(({ name, source, rows, tookMs, error }) => ({
        name,
        source,
        rows,
        tookMs,
        error,
      })),
      outputs: outputs.map(({ name, document, error, stored: verdict, differences }, index) => {
        const stored = storedByOutput[index]?.get(key)
        const { key: _, ...fresh } = document ?? {}
        return {
          name,
          error,
          verdict,
          differences,
          stored: stored?.stamp?.live ? stored.fields : null,
          fresh: document && fresh,
        }
      }),
    }
  }

  /** Loads `section` alone, to time it. The documents are built from a separate read of all sections. */
  async #profileSection(view: View, section: Section, key: Key) {
    const { env, sourceReader } = this.#dependencies
    const statement =
      'query' in section ? section.source.dialect.bindKeys(section.query, view.keyType, [key]) : undefined
    const startedAtMs = env.now()
    const outcome = await sourceReader
      .getLoader(section.source)
      .load(view, [{ section, keys: [key] }])
      .then(
        ({ rows }) => ({ rows: rows[0]?.length ?? 0, error: null }),
        (error) => ({ rows: 0, error: getErrorMessage(error) }),
      )
    return {
      name: section.name,
      source: section.source.name,
      sql: statement?.text ?? null,
      parameters: statement?.values ?? [],
      tookMs: env.now() - startedAtMs,
      ...outcome,
    }
  }
}

/** `inputs` are the arguments of the first `liveWhen` condition that does not hold. */
function explainLiveness(
  view: View,
  result: SourceReadResult,
): { live: boolean | null; reason: string; inputs: FieldValues | null } {
  const buildWithConditions = (conditionCount: number, fields: readonly FieldDefinition[] = []) => {
    const build = tryBuildFields(
      { ...view, conditions: view.conditions.slice(0, conditionCount) },
      fields,
      result,
    )
    return build instanceof RebuildError ? undefined : build
  }
  const live = buildWithConditions(view.conditions.length)?.live ?? null
  if (live === null) return { live, reason: 'The build failed.', inputs: null }
  if (!result.rows.get(view.root.name)?.length)
    return { live, reason: `The root section "${view.root.name}" has no row.`, inputs: null }
  if (live)
    return {
      live,
      reason: `Its root row exists${view.conditions.length > 0 ? ', and every liveWhen holds' : ''}.`,
      inputs: null,
    }

  const failedIndex = view.conditions.findIndex((_, index) => buildWithConditions(index + 1)?.live === false)
  const derivation = view.conditions[failedIndex]?.derivation
  const code = String(derivation?.compute).replace(/\s+/g, ' ')
  return {
    live,
    reason: `liveWhen ${failedIndex + 1} does not hold: ${code}`,
    inputs: buildWithConditions(0, derivation?.inputs)?.fields ?? null,
  }
}
