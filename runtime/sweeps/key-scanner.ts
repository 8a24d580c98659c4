import { type Key, toKey } from '../../actors/core/key.ts'
import type { DatabaseSource } from '../../actors/view/source.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { KeyQuery, SourceDatabase } from '../ports/source-database.ts'
import type { DocumentCollection, DocumentStore } from '../ports/store.ts'
import type { KeyListRepository } from '../state/key-list-repository.ts'
import type { KeyCursor, KeySelector, ScanProgress } from '../state/sweep.ts'

/** How many keys are listed at once when a filter may discard most of them. */
const FILTERED_LIST_SIZE = 2000

export const INITIAL_CURSOR: KeyCursor = { segmentIndex: 0, after: null }

export interface KeyPage {
  readonly keys: readonly Key[]
  /** Null after the last page. */
  readonly nextCursor: KeyCursor | null
}

/** One ordered run of keys: a table, a collection, or a chunk of a key list. */
interface Segment {
  listKeys(after: Key | undefined, limit: number): Promise<Key[]>
  filterKeys?(keys: Key[]): Promise<Key[]>
}

/** Array-like, so that a long key list need not create all of its segments for each page. */
interface Segments {
  readonly length: number
  at(index: number): Segment | undefined
}

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly keyLists: KeyListRepository
  readonly getDatabase: (source: DatabaseSource) => SourceDatabase
}

/** Pages through the keys that a selector matches. */
export class KeyScanner {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async startScan(view: View, selector: KeySelector): Promise<ScanProgress> {
    const estimatedTotal = await this.#estimateKeyCount(view, selector)
    return {
      cursor: INITIAL_CURSOR,
      processedCount: 0,
      estimatedTotal,
      startedAtMs: this.#dependencies.env.now(),
    }
  }

  /**
   * Passes the next page to `handleKeys`. To stay within `rate` keys per second, the caller
   * must wait for `delayMs` before the next call.
   */
  async processPage(
    view: View,
    { selector, rate, pageSize }: { selector: KeySelector; rate: number | null; pageSize: number },
    { cursor, processedCount, estimatedTotal, startedAtMs }: ScanProgress,
    handleKeys: (keys: readonly Key[]) => Promise<void>,
  ): Promise<{ progress: ScanProgress; isFinished: boolean; delayMs: number }> {
    const { env } = this.#dependencies
    const pageStartMs = env.now()
    const { keys, nextCursor } = await this.readPage(view, selector, cursor, pageSize)
    await handleKeys(keys)
    return {
      progress: {
        cursor: nextCursor ?? cursor,
        processedCount: processedCount + keys.length,
        estimatedTotal,
        startedAtMs,
      },
      isFinished: nextCursor === null,
      delayMs: rate === null ? 0 : Math.max(0, pageStartMs + (keys.length * 1000) / rate - env.now()),
    }
  }

  async readPage(
    view: View,
    selector: KeySelector,
    { segmentIndex, after }: KeyCursor,
    limit: number,
  ): Promise<KeyPage> {
    const segments = this.#getSegments(view, selector)
    const segment = segments.at(segmentIndex)
    const listLimit = segment?.filterKeys ? Math.max(limit, FILTERED_LIST_SIZE) : limit
    const listed = (await segment?.listKeys(after ?? undefined, listLimit)) ?? []
    const filtered = segment?.filterKeys && listed.length > 0 ? await segment.filterKeys(listed) : listed
    const keys = filtered.slice(0, limit)
    const nextAfter = filtered.length > limit ? keys.at(-1) : listed[listLimit - 1]
    if (nextAfter !== undefined) return { keys, nextCursor: { segmentIndex, after: nextAfter } }
    const hasNextSegment = segmentIndex + 1 < segments.length
    return { keys, nextCursor: hasNextSegment ? { segmentIndex: segmentIndex + 1, after: null } : null }
  }

  /**
   * Runs the lookup of a fan-out route: the keys that now embed any of `values`. Returns none for a route
   * that this definition lacks, which is safe because a full load follows every change of definition.
   */
  async lookUpKeys(
    view: View,
    routeId: string,
    values: readonly string[],
    page: Pick<KeyQuery, 'after' | 'candidateKeys' | 'limit'>,
  ): Promise<Key[]> {
    const route = view.boundRoutes.find(({ id, lookup }) => id === routeId && lookup)
    if (!route) return []
    return this.#dependencies
      .getDatabase(route.section.source as DatabaseSource)
      .listKeys(view, { fanOut: { route, values }, ...page })
  }

  /** Null where an estimate would be expensive. */
  async #estimateKeyCount(view: View, selector: KeySelector): Promise<number | null> {
    if (selector.kind === 'list') return selector.keyCount
    if (selector.kind !== 'all') return null
    const { from, to, sampleRatio = 1 } = selector
    return Math.round(
      sampleRatio *
        (await this.#dependencies.getDatabase(view.root.source).estimateKeyCount(view, { from, to })),
    )
  }

  #getSegments(view: View, selector: KeySelector): Segments {
    const { store, keyLists, getDatabase } = this.#dependencies
    const collections = view.outputs.map((output) => store.getCollection(view, output))
    switch (selector.kind) {
      case 'all':
        return this.#getAllKeySegments(view, selector, collections)
      case 'list':
        return {
          length: selector.chunkCount,
          at: (chunkIndex) => ({
            async listKeys(after, limit) {
              const keys = await keyLists.readChunk(selector.listId, chunkIndex)
              const start = after === undefined ? 0 : keys.indexOf(after) + 1
              return keys.slice(start, start + limit)
            },
          }),
        }
      case 'fan-out':
        return Array.of<Segment>({
          listKeys: (after, limit) =>
            this.lookUpKeys(view, selector.routeId, [selector.value], { after, limit }),
        })
      case 'due':
        // A rebuild advances the wake-up, so the next page is whatever is still due.
        return collections.map((collection) => ({
          listKeys: async (_, limit) =>
            collection.scanKeys({ dueBy: await getDatabase(view.root.source).getCurrentTime(), limit }),
        }))
      case 'owed':
        return collections.map((collection) => ({
          listKeys: (after, limit) => collection.scanKeys({ ...selector, after, limit }),
        }))
    }
  }

  /** Yields each key once: from the source or, if it is no longer there, from the first collection that has it. */
  #getAllKeySegments(
    view: View,
    { from, to, sampleRatio = 1, scanStoreFirst }: KeySelector & { kind: 'all' },
    collections: readonly DocumentCollection[],
  ): Segment[] {
    const { env, getDatabase } = this.#dependencies
    const database = getDatabase(view.root.source)
    const sampleKeys = async (keys: Key[]) =>
      sampleRatio < 1 ? keys.filter(() => env.random() < sampleRatio) : keys

    async function filterOrphans(storedKeys: Key[], collectionIndex: number): Promise<Key[]> {
      const candidateKeys = (await sampleKeys(storedKeys)).filter((key) => toKey(view.keyType, key) === key)
      const sourceKeys = new Set(
        await database.listKeys(view, { candidateKeys, limit: candidateKeys.length }),
      )
      let orphans = candidateKeys.filter((key) => !sourceKeys.has(key))
      for (const earlierCollection of collections.slice(0, collectionIndex)) {
        const stamps = await earlierCollection.readStamps(orphans)
        orphans = orphans.filter((key) => !stamps.has(key))
      }
      return orphans
    }

    const sourceSegment: Segment = {
      listKeys: (after, limit) => database.listKeys(view, { from, to, after, limit }),
      filterKeys: sampleRatio < 1 ? sampleKeys : undefined,
    }
    const storeSegments = collections.map(
      (collection, index): Segment => ({
        listKeys: (after, limit) => collection.scanKeys({ from, to, after, limit }),
        filterKeys: (keys) => filterOrphans(keys, index),
      }),
    )
    return scanStoreFirst ? [...storeSegments, sourceSegment] : [sourceSegment, ...storeSegments]
  }
}
