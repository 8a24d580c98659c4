import { isDeepStrictEqual } from 'node:util'
import { createKeyComparator } from '../../../actors/core/key.ts'
import type { Output } from '../../../actors/view/output.ts'
import type { View } from '../../../actors/view/view.ts'
import { createRecordCollections, type RecordCollection } from '../../ports/record-collections.ts'
import type { CollectionLocation, Sentinel } from '../../ports/sentinel.ts'
import type { DocumentCollection, Store } from '../../ports/store.ts'
import { MemoryCollection } from './collection.ts'
import { MemoryChangeLog, MemoryHistoryEntries } from './history.ts'
import { MemoryInbox } from './inbox.ts'
import { MemoryRecordCollection } from './record-collection.ts'

type MemoryHistory = { log: MemoryChangeLog; entries: MemoryHistoryEntries }

export class MemoryStore implements Store {
  readonly #collections = new Map<string, DocumentCollection>()
  readonly #histories = new Map<string, MemoryHistory>()
  readonly #recordCollections = new Map<string, unknown>()
  readonly #inboxes = new Map<string, MemoryInbox>()
  readonly #sentinels = new Map<string, Sentinel>()
  readonly records = createRecordCollections(
    <T extends { readonly id: string }>(name: string) =>
      this.#recordCollections.getOrInsertComputed(
        name,
        () => new MemoryRecordCollection(),
      ) as RecordCollection<T>,
  )

  async prepare(): Promise<void> {}
  async ping(): Promise<void> {}

  getCollection(view: View, output: Output): DocumentCollection {
    return this.#collections.getOrInsertComputed(output.name, () => {
      const changeLog = output.history && this.getHistory(view, output).log
      return new MemoryCollection(createKeyComparator(view.keyType), changeLog)
    })
  }

  getHistory(_: View, { name, history }: Output): MemoryHistory {
    return this.#histories.getOrInsertComputed(name, () => ({
      log: new MemoryChangeLog(history?.fields ?? []),
      entries: new MemoryHistoryEntries(),
    }))
  }

  getInbox(name: string): MemoryInbox {
    return this.#inboxes.getOrInsertComputed(name, () => new MemoryInbox())
  }

  async confirmPrimary(): Promise<boolean> {
    return true
  }

  async readSentinel({ name }: CollectionLocation): Promise<Sentinel | undefined> {
    return this.#sentinels.get(name)
  }

  async createSentinel({ name }: CollectionLocation, revision: string): Promise<void> {
    this.#sentinels.getOrInsert(name, { revision, counter: 0 })
  }

  async updateSentinel({ name }: CollectionLocation, from: Sentinel, to: Sentinel): Promise<boolean> {
    if (!isDeepStrictEqual(this.#sentinels.get(name), from)) return false
    this.#sentinels.set(name, to)
    return true
  }

  /** Discards the documents and the sentinel of `output`, as an operator's `drop()` does. */
  dropCollection({ name }: Output): void {
    this.#collections.delete(name)
    this.#sentinels.delete(name)
  }
}
