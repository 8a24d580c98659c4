import type { Key } from '../../actors/core/key.ts'
import type { OwedMarker } from '../../actors/core/stamp.ts'
import type { SweepCause } from '../../actors/lifecycle/mailbox.ts'
import type { AuditOptionsRecord, AuditReportRecord } from '../ports/records.ts'

/** Each is also the name of a job queue. */
export const SWEEP_LANES = ['fanout', 'backfill'] as const
export type SweepLane = (typeof SWEEP_LANES)[number]

/** Selects the keys of a sweep. */
export type KeySelector =
  /** Every key in the source, and every stored key that is no longer in it. */
  | {
      readonly kind: 'all'
      readonly from?: Key
      readonly to?: Key
      /** From 0 to 1. Selects a random sample. */
      readonly sampleRatio?: number
      /** Scans the store before the source, which costs nothing while the store is empty. */
      readonly scanStoreFirst?: boolean
    }
  | { readonly kind: 'list'; readonly listId: string; readonly chunkCount: number; readonly keyCount: number }
  /** The keys that the lookup of a route returns for one changed value. */
  | { readonly kind: 'fan-out'; readonly routeId: string; readonly value: string }
  /** The keys whose wake-up is due. */
  | { readonly kind: 'due' }
  | {
      readonly kind: 'owed'
      readonly owed: OwedMarker['state']
      readonly source?: string
      readonly cause?: string
    }

/** A selector's keys are read as consecutive segments, each in its own order. */
export interface KeyCursor {
  readonly segmentIndex: number
  readonly after: Key | null
}

export interface SweepRequest {
  /** Requests with the same id merge. */
  readonly id: string
  readonly view: string
  readonly cause: SweepCause
  readonly selector: KeySelector
  /** Null: all sections. */
  readonly sections: readonly string[] | null
  readonly lane: SweepLane
  /** Keys per second across the cluster. Null: unlimited. */
  readonly rate: number | null
  /** The schedule that repeats it. */
  readonly cron?: string
  /** Present if it compares its keys instead of rebuilding them. */
  readonly audit?: AuditOptionsRecord
}

/** A resumable, batched scan that rebuilds a set of keys. It is the only bulk mechanism. */
export interface Sweep extends SweepRequest {
  /** The job that runs it: its own id, or that of a group of small fan-outs that share one lookup. */
  readonly jobId: string
  readonly state: 'running' | 'done' | 'cancelled'
  readonly isPaused: boolean
  /** Changes with every request. */
  readonly requestId: string
  readonly requestedAtMs: number
  /** Null between passes. */
  readonly pass: SweepPass | null
  readonly result: {
    readonly processedCount: number
    readonly startedAtMs: number
    readonly endedAtMs: number
  } | null
}

export interface ScanProgress {
  readonly cursor: KeyCursor
  readonly processedCount: number
  readonly estimatedTotal: number | null
  readonly startedAtMs: number
}

/** One scan through the keys of a sweep. */
export interface SweepPass extends ScanProgress {
  /** The request that started it. If a later request arrives before it ends, another pass follows. */
  readonly requestId: string
  readonly auditReport?: AuditReportRecord
}

const CANCELLABLE_CAUSES: readonly SweepCause[] = ['backfill', 'repair', 'replay', 'refresh', 'audit']
const FULL_LOAD_CAUSES: readonly SweepCause[] = ['first-load', 'definition', 'recovery']

/** Whether documents would silently stay stale without this sweep. */
export const isRequiredSweep = ({ cause }: SweepRequest): boolean => !CANCELLABLE_CAUSES.includes(cause)

export const isFullLoad = ({ cause }: SweepRequest): boolean => FULL_LOAD_CAUSES.includes(cause)
