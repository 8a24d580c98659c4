import type { Key } from '../../actors/core/key.ts'
import type { Failure } from '../../actors/core/stamp.ts'
import type { JobStatus } from './jobs.ts'

// The data of BullMQ jobs, and the Highway's records in the store. These are stored formats: never rename or retype a field.

export const JOB_FORMAT = 1

/** How the rebuild of one key ended, in a Highway job's result and in a peer's response. */
export type OutcomeRecord =
  | { readonly status: 'rebuilt'; readonly live: boolean; readonly changed: readonly string[] }
  | { readonly status: 'failed'; readonly failure: Failure; readonly dead: boolean }
  | { readonly status: 'waiting'; readonly source: string }
  | { readonly status: 'contended'; readonly changed?: readonly string[] }

export type KeyOutcomeRecord = OutcomeRecord & { readonly key: Key }

export interface HighwayJobRecord {
  readonly format: number
  readonly view: string
  /** The keys that remain to be rebuilt. */
  readonly keys: readonly Key[]
  readonly reason?: string
  /** Whether a change of a pinned key created the job. */
  readonly pinned?: boolean
  /** When the job was requested. */
  readonly atMs: number
  /** Of the keys that are finished. */
  readonly outcomes: readonly KeyOutcomeRecord[]
  /** For each key that was contended, the fields that its lost writes would have changed. */
  readonly changedFields?: readonly (readonly [Key, readonly string[]])[]
}

/** A Highway request that was accepted, and whose result is not recorded yet. */
export interface HighwayRequestRecord {
  /** Also the id of its job. Ids sort by the time of the request. */
  readonly id: string
  readonly priority: number
  readonly job: HighwayJobRecord
}

/** Replaces the `HighwayRequestRecord` with the same id. */
export interface HighwayResultRecord {
  readonly id: string
  /** A `HighwayJobStatus` as JSON, so that the store returns exactly what the queue did. */
  readonly status: string
  readonly recordedAtMs: number
}

export type HighwayJobStatus = JobStatus<readonly KeyOutcomeRecord[]>

export interface RetryJobRecord {
  readonly format: number
  readonly view: string
  readonly key: Key
}

export interface SweepJobRecord {
  readonly format: number
  /** Selects the `SweepRecord`s that have this `job`. */
  readonly job: string
}
