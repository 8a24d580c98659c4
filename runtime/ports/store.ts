import type { Key } from '../../actors/core/key.ts'
import type { OwedMarker, Stamp } from '../../actors/core/stamp.ts'
import type { ConditionalWrite } from '../../actors/document/write.ts'
import type { DeclaredIndex, Scalar } from '../../actors/view/declared-query.ts'
import type { FieldValues, Output } from '../../actors/view/output.ts'
import type { View } from '../../actors/view/view.ts'
import type { History } from './history.ts'
import type { RecordCollections } from './record-collections.ts'
import type { ReadConsistency, SentinelStore } from './sentinel.ts'

export interface StampedDocument {
  /** Absent only from a document that Thor did not write. */
  readonly stamp: Stamp | undefined
  readonly fields: FieldValues
}

/** `'conflict'`: the document has another revision. An error: the store rejected this one document. */
export type WriteRejection = 'conflict' | Error

/** Returns keys in ascending order or, with `dueBy`, by their wake-up time. */
export interface ScanQuery {
  /** Only documents for which `isDue` holds at this time. Those that are due by `validFrom` come last. */
  readonly dueBy?: Date
  readonly owed?: OwedMarker['state']
  /** With `owed`: only documents that wait for this source. */
  readonly source?: string
  /** With `owed`: only documents whose failure has this cause. */
  readonly cause?: string
  readonly after?: Key
  readonly from?: Key
  readonly to?: Key
  readonly limit: number
}

export interface IndexRangeQuery {
  readonly index: DeclaredIndex
  /** Values for the leading fields of `index`. */
  readonly prefixValues: readonly Scalar[]
  /** Exclusive start position: values for the remaining fields of `index`, and a key. */
  readonly after?: { readonly values: readonly Scalar[]; readonly key: Key }
  readonly fields: readonly string[]
  readonly limit: number
}

/** One output's documents, including tombstones. Each `consistency` defaults to `primary`. */
export interface DocumentCollection {
  /** Reads from the primary. A document without a stamp gets one with an empty revision. */
  readStamps(keys: readonly Key[]): Promise<Map<Key, Stamp>>
  /** Returns the writes that were rejected. If it throws, any write may have been applied, or may still be. */
  writeDocuments(writes: readonly ConditionalWrite[]): Promise<Map<Key, WriteRejection>>
  /** Marks documents as owed regardless of their revision, which forces the next writer to rebuild in full. */
  markOwed(keys: readonly Key[], revision: string): Promise<void>
  readDocuments(keys: readonly Key[], consistency?: ReadConsistency): Promise<Map<Key, StampedDocument>>
  /** Live documents in the order of a declared index. */
  queryIndex(
    query: IndexRangeQuery,
    consistency?: ReadConsistency,
  ): Promise<{ key: Key; fields: FieldValues }[]>
  /** Requires an output with `liveCheck`. */
  filterLiveKeys(keys: readonly Key[], consistency?: ReadConsistency): Promise<Set<Key>>
  /** Lists the sentinel only if a rebuild of its key has made it live, due or owed. */
  scanKeys(query: ScanQuery): Promise<Key[]>
  /** Up to `count` distinct live keys, from the whole collection. Its cost does not depend on the size of the collection. */
  sampleLiveKeys(count: number): Promise<Key[]>
  /** Its cost does not depend on the size of the collection either. */
  estimateLiveCount(): Promise<number>
  /** A bounded list of the ids that are not of the key's type. A manual insert, or a change of that type, creates one. */
  findInvalidIds?(): Promise<string[]>
  /** `'stamped'`: only the documents that Thor wrote, as under another key type. */
  deleteInvalidIds?(scope: 'all' | 'stamped'): Promise<void>
  countDeadLettersByCause(): Promise<Map<string, number>>
}

export interface InboxEntry {
  readonly key: Key
  readonly version: bigint
  /** The original bytes, so that a later schema can read fields that the present one ignores. */
  readonly value: Buffer | null
}

/** The newest message for each key. */
export interface Inbox {
  /** Stores each entry unless its key has the same or a higher version. Durable once it resolves. */
  storeNewest(entries: readonly InboxEntry[]): Promise<void>
  /** Reads from the primary. */
  read(keys: readonly Key[]): Promise<InboxEntry[]>
}

/** The data that the views define. */
export interface DocumentStore extends SentinelStore {
  /** Creates the collections and indexes that are missing. */
  prepare(views: readonly View[]): Promise<void>
  getCollection(view: View, output: Output): DocumentCollection
  /** Requires an output with the `history` option. */
  getHistory(view: View, output: Output): History
  getInbox(name: string): Inbox
  /** Whether a read of `output` that starts now reaches a primary that has not been deposed. */
  confirmPrimary(output: Output): Promise<boolean>
}

export interface Store extends DocumentStore {
  readonly records: RecordCollections
  /** Rejects unless the store is reachable. */
  ping(): Promise<void>
}
