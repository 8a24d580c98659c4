import type { Key } from '../../actors/core/key.ts'
import type { SweepCause } from '../../actors/lifecycle/mailbox.ts'
import type { Role } from '../base/roles.ts'

// Thor's own records in the store. These are stored formats: never rename or retype a field.

/** One process of the cluster. */
export interface MemberRecord {
  readonly id: string
  readonly address: string
  readonly roles: readonly Role[]
  /** By view name. */
  readonly definitions: Readonly<Record<string, string>>
  /** The partitions of the signals topic that it claims. */
  readonly partitions: readonly number[]
  readonly partitionCount: number
  /** If two members claim a partition, the later claim wins. */
  readonly claimedAtMs: number
  /** The last heartbeat. */
  readonly seenAtMs: number
}

/** One stream of changes. Within an epoch no change was missed, so a new epoch requires a full load. */
export interface StreamRecord {
  readonly id: string
  readonly epoch: string
  /** Why the epoch started. */
  readonly cause: string
  /** Whether it started with a gap. */
  readonly lost: boolean
  /** Whether it started with the loss of stored documents, which are not served until they are reloaded. */
  readonly emptied?: boolean
  /** When it started. */
  readonly atMs: number
  /** Outlives its epoch, so that a later epoch without a gap does not hide it. */
  readonly lastLoss?: { readonly cause: string; readonly atMs: number }
}

/** The position reached in one part of a stream, such as a Kafka partition. */
export interface CheckpointRecord {
  readonly id: string
  readonly stream: string
  readonly part: string
  readonly position: string
}

/** What the last full load of a view was started for. */
export interface LoadRecord {
  /** The view's name. */
  readonly id: string
  /** Null while processes run different definitions. */
  readonly definition: string | null
  /** The epochs of the view's streams, separated by commas. */
  readonly epochs: string
  /** The outputs whose first load is complete. */
  readonly loaded: readonly string[]
  /** The outputs whose collection lost documents, until the load is complete. */
  readonly refilling?: readonly string[]
  /** Set by the first complete load that wrote `Stamp.sortKeys`. */
  readonly hasSortKeys?: boolean
}

/** The stored form of a `KeySelector`. The REST API returns it too. */
export type KeySelectorRecord =
  | {
      readonly kind: 'all'
      readonly from?: Key
      readonly to?: Key
      readonly share?: number
      readonly storeFirst?: boolean
    }
  | { readonly kind: 'list'; readonly list: string; readonly chunks: number; readonly total: number }
  | { readonly kind: 'fan-out'; readonly watch: string; readonly value: string }
  | { readonly kind: 'due' }
  | {
      readonly kind: 'owed'
      readonly owed: 'retrying' | 'waiting' | 'dead'
      readonly source?: string
      readonly cause?: string
    }

/** The stored form of a `Sweep`, which documents the fields. */
export interface SweepRecord {
  readonly id: string
  readonly format: number
  readonly view: string
  readonly cause: SweepCause
  readonly keys: KeySelectorRecord
  readonly sections: readonly string[] | null
  readonly lane: 'fanout' | 'backfill'
  readonly rate: number | null
  readonly cron?: string
  readonly audit?: AuditOptionsRecord
  readonly job: string
  readonly state: 'running' | 'done' | 'cancelled'
  readonly paused: boolean
  readonly asked: string
  readonly askedAtMs: number
  readonly pass: SweepPassRecord | null
  readonly ended: { readonly done: number; readonly startedAtMs: number; readonly atMs: number } | null
}

/** The stored form of a `SweepPass`. */
export interface SweepPassRecord {
  readonly asked: string
  readonly cursor: { readonly part: number; readonly after: Key | null }
  readonly done: number
  readonly total: number | null
  readonly startedAtMs: number
  readonly report?: AuditReportRecord
}

/** An uploaded list of keys. The REST API returns it too. */
export interface KeyListRecord {
  readonly id: string
  readonly view: string
  /** The number of its `KeyChunkRecord`s. */
  readonly chunks: number
  /** The number of its keys. */
  readonly total: number
  readonly addedAtMs: number
}

export interface KeyChunkRecord {
  /** `<list id>/<chunk index>` */
  readonly id: string
  readonly keys: readonly Key[]
}

export interface AuditOptionsRecord {
  /** The percentage of keys to compare. */
  readonly sample: number
  readonly repair: boolean
  /** True if the background audit started it. */
  readonly automatic?: boolean
}

/** `failing`: the view's code or query fails for the key, and the document is not a dead letter. */
export const FINDING_KINDS = ['missing', 'extra', 'differing', 'failing'] as const
export type FindingKind = (typeof FINDING_KINDS)[number]

/** One document that differs from a fresh build. */
export interface AuditFindingRecord {
  readonly kind: FindingKind
  readonly output: string
  readonly key: Key
  /** The values are truncated for display. Null: that side has no such field. */
  readonly fields: readonly { path: string; stored: string | null; fresh: string | null }[]
  readonly error: string | null
  /** Null if Thor has not written the document. */
  readonly lastWrite: { readonly at: string; readonly cause: string; readonly definition: string } | null
}

/** Has a document count for each kind of finding. */
export interface AuditReportRecord extends Readonly<Record<FindingKind, number>> {
  /** The number of keys compared. */
  readonly checked: number
  /** The number of documents with no result: owed, due for a wake-up, or rewritten during every comparison. */
  readonly unsettled: number
  /** Only the first few. */
  readonly findings: readonly AuditFindingRecord[]
}

/** The last audit of a view that the workers finished. */
export interface AuditRecord extends AuditOptionsRecord, AuditReportRecord {
  /** The view's name. */
  readonly id: string
  readonly startedAtMs: number
  readonly endedAtMs: number
}

/** The state of one view's background audit. */
export interface BackgroundAuditRecord {
  /** The view's name. */
  readonly id: string
  /** While a cycle runs, the end of its lease. */
  readonly nextCycleAtMs: number
  /** The current scan of all keys. `total` is an estimate. Null between passes. */
  readonly pass: {
    readonly definition: string
    readonly cursor: { readonly segmentIndex: number; readonly after: Key | null }
    readonly done: number
    readonly total: number
    readonly startedAtMs: number
  } | null
  readonly lastPass: {
    readonly done: number
    readonly startedAtMs: number
    readonly endedAtMs: number
  } | null
  /** Multiplies the page size. It grows after drift, and returns to 1. */
  readonly sampleFactor: number
  /** The number of keys that it has ever repaired. */
  readonly repairedCount: number
  /** The last page that had drift, and its first finding. */
  readonly lastDrift: {
    readonly atMs: number
    readonly keyCount: number
    readonly isRepaired: boolean
    readonly finding: AuditFindingRecord
  } | null
  /** When it last started a full audit. */
  readonly fullAuditAtMs: number | null
  /** Why the last cycle compared nothing. */
  readonly postponedReason: string | null
}

export interface PinRecord {
  /** `<view>/<key>` */
  readonly id: string
  readonly view: string
  readonly key: Key
  readonly reason: string | null
}

/** A dead message that was replayed. */
export interface ReplayRecord {
  readonly id: string
  /** The bucket of its offset, by which a range of offsets is looked up. */
  readonly run: number
  readonly atMs: number
}

export interface CacheEpochRecord {
  readonly id: string
  readonly epoch: string
}

/** How far the history of one output is recorded. */
export interface HistoryCheckpointRecord {
  /** The output's name. */
  readonly id: string
  readonly position: string
  /** The time of the last change before `position`. */
  readonly reachedMs: number
  /** Every change before this time is recorded. */
  readonly caughtUpMs?: number
  /** When recording started. */
  readonly sinceMs: number
  /** Periods whose changes were not recorded. */
  readonly gaps: readonly { readonly fromMs: number; readonly toMs: number }[]
  /** The fields for which every document has an entry, or is being swept. Null: a sweep is required. */
  readonly covers: string | null
  /** The newest entry. Entries are never deleted, so its absence means that their collection was lost. */
  readonly lastEntry?: { readonly key: Key; readonly sequence: string }
}
