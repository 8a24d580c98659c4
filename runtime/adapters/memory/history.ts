import type { Key } from '../../../actors/core/key.ts'
import type { ConditionalWrite } from '../../../actors/document/write.ts'
import type {
  DocumentChange,
  DocumentChangeBatch,
  DocumentChangeLog,
  HistoryEntries,
  HistoryEntry,
} from '../../ports/history.ts'
import { cloneAsBson } from './bson.ts'

const BATCH_SIZE = 1000

/** Retains every unread change, and the last `BATCH_SIZE` changes that were read. */
export class MemoryChangeLog implements DocumentChangeLog {
  readonly #fields: readonly string[]
  readonly #changes: DocumentChange[] = []
  #discardedCount = 0

  constructor(fields: readonly string[]) {
    this.#fields = fields
  }

  add({ key, stamp: { writtenAt: at, cause, live }, fields, isReplacement }: ConditionalWrite): void {
    const writtenFields = this.#fields.filter((name) => Object.hasOwn(fields, name))
    if (!isReplacement && writtenFields.length === 0) return
    const values = Object.fromEntries(writtenFields.map((name) => [name, fields[name]]))
    const sequence = BigInt(this.#discardedCount + this.#changes.length + 1)
    this.#changes.push({ key, sequence, at, cause, live, isReplacement, values })
  }

  async getEndPosition(): Promise<string> {
    return String(this.#discardedCount + this.#changes.length)
  }

  async *follow(position: string): AsyncIterable<DocumentChangeBatch | 'lost'> {
    for (let readCount = Number(position); readCount >= this.#discardedCount;) {
      this.#discardedCount += this.#changes.splice(0, readCount - this.#discardedCount - BATCH_SIZE).length
      const start = readCount - this.#discardedCount
      const changes = this.#changes.slice(start, start + BATCH_SIZE).map(toStoredChange)
      readCount += changes.length
      yield { changes, position: String(readCount) }
    }
    yield 'lost'
  }
}

const toStoredChange = (change: DocumentChange) => ({
  ...change,
  values: cloneAsBson(change.values),
})

export class MemoryHistoryEntries implements HistoryEntries {
  /** Newest first. */
  readonly #entriesByKey = new Map<Key, HistoryEntry[]>()

  async prepare(): Promise<void> {}

  async append(entries: readonly HistoryEntry[]): Promise<void> {
    for (const entry of entries) {
      const keyEntries = this.#entriesByKey.getOrInsert(entry.key, [])
      const index = keyEntries.findIndex(({ sequence }) => sequence <= entry.sequence)
      if (keyEntries[index]?.sequence !== entry.sequence)
        keyEntries.splice(index < 0 ? keyEntries.length : index, 0, entry)
    }
  }

  async findLatest(keys: readonly Key[], upTo: bigint): Promise<Map<Key, HistoryEntry>> {
    const latestEntries = keys.flatMap(
      (key) => this.#entriesByKey.get(key)?.find(({ sequence }) => sequence <= upTo) ?? [],
    )
    return new Map(latestEntries.map((entry) => [entry.key, entry]))
  }

  async list(key: Key, { before, limit }: { before?: bigint; limit: number }): Promise<HistoryEntry[]> {
    const keyEntries = this.#entriesByKey.get(key) ?? []
    return keyEntries.filter(({ sequence }) => before === undefined || sequence < before).slice(0, limit)
  }
}
