import type { ClaimRecord, SourceRecord } from './identity.ts'
import type { HighwayRequestRecord, HighwayResultRecord } from './job-records.ts'
import type { QueryExpansionRecord } from './query-expansion.ts'
import type {
  AuditRecord,
  BackgroundAuditRecord,
  CacheEpochRecord,
  CheckpointRecord,
  HistoryCheckpointRecord,
  KeyChunkRecord,
  KeyListRecord,
  LoadRecord,
  MemberRecord,
  PinRecord,
  ReplayRecord,
  StreamRecord,
  SweepRecord,
} from './records.ts'

type Identified = { readonly id: string }

/** Small records, matched by equality. A null in a filter also matches an absent field. */
export interface RecordCollection<T extends Identified> {
  /** In the order of their ids. */
  find(filter?: Partial<T>, limit?: number): Promise<T[]>
  /** Applies `set` to the record with each `id`, or creates it from `initial` and `set`. */
  upsert(records: readonly { id: string; set: Partial<T>; initial?: Partial<T> }[]): Promise<void>
  /** Returns whether a record matched `filter`. */
  update(filter: Partial<T> & Identified, set: Partial<T>): Promise<boolean>
  /** Returns the number of records removed. */
  remove(filters: readonly (Partial<T> & Identified)[]): Promise<number>
}

export type RecordCollections = ReturnType<typeof createRecordCollections>

/**
 * Every collection of Thor's own, with its stored name and type. Each is given to the one class that owns it.
 * `openCollection` uses the main store unless `storeName` is given.
 */
export function createRecordCollections(
  openCollection: <T extends Identified>(name: string, storeName?: string) => RecordCollection<T>,
) {
  return {
    members: openCollection<MemberRecord>('members'),
    sources: openCollection<SourceRecord>('sources'),
    /** Each store has one record, which names the cluster that uses it. */
    getClaims: (storeName?: string) => openCollection<ClaimRecord>('cluster', storeName),
    streams: openCollection<StreamRecord>('streams'),
    checkpoints: openCollection<CheckpointRecord>('marks'),
    loads: openCollection<LoadRecord>('loads'),
    queryExpansions: openCollection<QueryExpansionRecord>('query_expansions'),
    sweeps: openCollection<SweepRecord>('sweeps'),
    keyLists: openCollection<KeyListRecord>('key_lists'),
    keyChunks: openCollection<KeyChunkRecord>('key_chunks'),
    audits: openCollection<AuditRecord>('audits'),
    backgroundAudits: openCollection<BackgroundAuditRecord>('background_audits'),
    highwayRequests: openCollection<HighwayRequestRecord>('highway_requests'),
    highwayResults: openCollection<HighwayResultRecord>('highway_results'),
    pins: openCollection<PinRecord>('pins'),
    replays: openCollection<ReplayRecord>('replays'),
    cacheEpoch: openCollection<CacheEpochRecord>('cache'),
    /** The names of the named stores that have had a URL. */
    separateStores: openCollection<Identified>('separate_stores'),
    /** Stored with the history's entries, so that a restore of the entries also restores the position. */
    getHistoryCheckpoints: (storeName: string | undefined) =>
      openCollection<HistoryCheckpointRecord>('histories', storeName),
  }
}
