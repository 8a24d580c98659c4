import type { Key } from '../../actors/core/key.ts'
import type { DeclaredQuery } from '../../actors/view/declared-query.ts'
import { getMergedOutputs, type Output } from '../../actors/view/output.ts'
import type { View } from '../../actors/view/view.ts'
import { AbsenceVerifier, type AbsenceVerifierDependencies } from './absence-verifier.ts'
import { toDisplayJson } from './display-json.ts'
import { DocumentLoader, getUncachedConsistency, type ReadPathDependencies } from './document-loader.ts'
import { type JsonBody, JsonBodyBuilder } from './json-body.ts'
import { createCursor, planQuery, type QueryMatch, type QueryRequest } from './query-plan.ts'
import { hashText, serializeDocument, toByteString } from './serialized-document.ts'

type Dependencies = ReadPathDependencies &
  AbsenceVerifierDependencies & { readonly loadStatus: { readonly viewsWithSortKeys: readonly string[] } }

interface OutputMetadata {
  readonly view: View
  /** The output itself, followed by the outputs that it merges. */
  readonly outputs: readonly Output[]
}

/** Serves every document read of the display API, as a serialized body with its ETag. */
export class DocumentReader {
  readonly #store: ReadPathDependencies['store']
  readonly #loadStatus: Dependencies['loadStatus']
  readonly #absenceVerifier: AbsenceVerifier
  readonly #loader: DocumentLoader
  readonly #metadata = new Map<Output, OutputMetadata>()

  constructor(dependencies: Dependencies) {
    this.#loadStatus = dependencies.loadStatus
    this.#store = dependencies.store
    this.#absenceVerifier = new AbsenceVerifier(dependencies)
    this.#loader = new DocumentLoader(dependencies, this.#absenceVerifier)
    for (const view of dependencies.views) {
      for (const output of view.outputs) {
        this.#metadata.set(output, { view, outputs: getMergedOutputs(view.outputs, output) })
      }
    }
  }

  /** Returns undefined if `key` is not live. */
  async readDocument(output: Output, key: Key): Promise<JsonBody | undefined> {
    const documents = await this.#loader.loadDocuments(this.#getMetadata(output).outputs, [key])
    return documents[0] ? new JsonBodyBuilder().appendDocument(output, documents[0], documents, 1) : undefined
  }

  /** Returns `{ items, missing }`, each in the order of `keys`. */
  async readDocuments(output: Output, keys: readonly Key[]): Promise<JsonBody> {
    const { outputs } = this.#getMetadata(output)
    const documents = await this.#loader.loadDocuments(outputs, keys)
    const body = new JsonBodyBuilder().append('{"items":[')
    const missingKeys: Key[] = []
    for (let index = 0; index < keys.length; index++) {
      const startIndex = index * outputs.length
      const document = documents[startIndex]
      if (document) {
        if (index > missingKeys.length) body.append(',')
        body.appendDocument(output, document, documents, startIndex + 1)
      } else {
        missingKeys.push(keys[index] as Key)
        body.updateEtag(null)
      }
    }
    return body.append(`],"missing":${toByteString(JSON.stringify(missingKeys))}}`)
  }

  /** Returns `{ live }`, the live subset of `keys`. `output` must have `liveCheck`. */
  async readLiveKeys(output: Output, keys: readonly Key[]): Promise<JsonBody> {
    const { view } = this.#getMetadata(output)
    const liveKeys = await this.#store
      .getCollection(view, output)
      .filterLiveKeys(keys, getUncachedConsistency(output))
    if (keys.some((key) => !liveKeys.has(key))) await this.#absenceVerifier.assertComplete(view, output)
    return new JsonBodyBuilder().appendHashed(
      JSON.stringify({ live: keys.filter((key) => liveKeys.has(key)) }),
    )
  }

  /** Reads the primary, and no cache. */
  async isLive(output: Output, key: Key): Promise<boolean> {
    const { view } = this.#getMetadata(output)
    const stamp = (await this.#store.getCollection(view, output).readStamps([key])).get(key)
    if (!stamp) await this.#absenceVerifier.assertComplete(view, output)
    return stamp?.live === true
  }

  /** Returns the first match of `query`, or undefined if there is none. */
  async queryFirst(
    output: Output,
    query: DeclaredQuery,
    parameters: QueryRequest['parameters'],
  ): Promise<JsonBody | undefined> {
    const { matches } = await this.#findMatches(output, query, { parameters, limit: 1 })
    return matches.length > 0 ? this.#appendMatches(new JsonBodyBuilder(), output, query, matches) : undefined
  }

  /** Returns `{ items, next }`. `next` is null on the last page. */
  async queryPage(output: Output, query: DeclaredQuery, request: QueryRequest): Promise<JsonBody> {
    const { limit } = request
    // The extra match shows whether another page follows.
    const { plan, matches } = await this.#findMatches(output, query, { ...request, limit: limit + 1 })
    const page = matches.slice(0, limit)
    const body = await this.#appendMatches(new JsonBodyBuilder().append('{"items":['), output, query, page)
    const lastMatch = matches.length > limit ? page.at(-1) : undefined
    return body.appendHashed(
      `],"next":${JSON.stringify(lastMatch ? createCursor(query, plan, lastMatch) : null)}}`,
    )
  }

  async #findMatches(output: Output, query: DeclaredQuery, request: QueryRequest) {
    const { view } = this.#getMetadata(output)
    const hasSortKeys = this.#loadStatus.viewsWithSortKeys.includes(view.name)
    const plan = planQuery(query, request, { keyType: view.keyType, hasSortKeys })
    const matches = await this.#store
      .getCollection(view, output)
      .queryIndex(plan, getUncachedConsistency(output))
    if (matches.length === 0) await this.#absenceVerifier.assertComplete(view, output)
    return { plan, matches }
  }

  /** A match has only the output's own fields. The outputs that it merges are loaded by key. */
  async #appendMatches(
    body: JsonBodyBuilder,
    output: Output,
    query: DeclaredQuery,
    matches: readonly QueryMatch[],
  ): Promise<JsonBodyBuilder> {
    const mergedOutputs = this.#getMetadata(output).outputs.slice(1)
    const keys = matches.map(({ key }) => key)
    const mergedDocuments = await this.#loader.loadDocuments(mergedOutputs, keys)
    for (const [index, { key, fields }] of matches.entries()) {
      const selectedFields = Object.fromEntries(query.fields.map((name) => [name, fields[name] ?? null]))
      const document = serializeDocument(key, toDisplayJson(selectedFields))
      if (index > 0) body.append(',')
      // The URL does not determine the keys, and a document's hash covers only its fields.
      body.updateEtag(hashText(JSON.stringify(key)))
      body.appendDocument(output, document, mergedDocuments, index * mergedOutputs.length)
    }
    return body
  }

  #getMetadata(output: Output): OutputMetadata {
    return this.#metadata.get(output) as OutputMetadata
  }
}
