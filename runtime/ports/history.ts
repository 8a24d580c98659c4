import type { Key } from '../../actors/core/key.ts'
import type { FieldValues } from '../../actors/view/output.ts'

export const HISTORY_FORMAT = 1

/** The recorded fields of one key, from one write until the next entry. A stored format. */
export interface HistoryEntry {
  readonly format: number
  readonly key: Key
  /** The write's position in the store's change log. Unique among the writes of one key. */
  readonly sequence: bigint
  readonly at: Date
  readonly cause: string
  /** False, with empty `values`, when the document was removed. */
  readonly live: boolean
  readonly values: FieldValues
}

/** One write, with the values that it set for the recorded fields. It may have changed none of them. */
export interface DocumentChange extends Omit<HistoryEntry, 'format'> {
  /** False for a partial update, which leaves the fields that are absent from `values` unchanged. */
  readonly isReplacement: boolean
}

export interface DocumentChangeBatch {
  readonly changes: readonly DocumentChange[]
  /** Resuming from here yields exactly the changes after this batch. */
  readonly position: string
}

/** The durable writes to one output's documents, in order. The expiry of a tombstone is not included. */
export interface DocumentChangeLog {
  getEndPosition(): Promise<string>
  /**
   * Yields a batch, possibly empty, about once a second or more often. Ends with `'lost'` if the log
   * cannot be resumed from `position`.
   */
  follow(position: string): AsyncIterable<DocumentChangeBatch | 'lost'>
}

export interface HistoryEntries {
  /** Creates the collection and its indexes if they are missing. */
  prepare(): Promise<void>
  /** Idempotent by key and sequence. All entries are durable once it resolves. */
  append(entries: readonly HistoryEntry[]): Promise<void>
  /** Each key's newest entry whose sequence is at most `maxSequence`. Reads from the primary. */
  findLatest(keys: readonly Key[], maxSequence: bigint): Promise<Map<Key, HistoryEntry>>
  /** Newest first. */
  list(key: Key, page: { readonly before?: bigint; readonly limit: number }): Promise<HistoryEntry[]>
}

export interface History {
  readonly log: DocumentChangeLog
  readonly entries: HistoryEntries
}
