// These types are stored in each document under `_thor`, so their field names must not change.

export const DOCUMENT_FORMAT = 1

export interface Failure {
  /** The failed stage: `load:<section or source>`, `compute:<value>` or `write:<output>`. */
  readonly cause: string
  readonly message: string
  /** The number of failed retries. Failures of other rebuilds are not counted. */
  readonly retries: number
  readonly since: Date
}

/** Marks a document that needs a rebuild. Only a full rebuild clears it. */
export interface OwedMarker {
  /** `retrying`: a retry job exists. `waiting`: `source` is unavailable. `dead`: retries are exhausted. */
  readonly state: 'retrying' | 'waiting' | 'dead'
  readonly failure?: Failure
  readonly source?: string
}

/** The metadata of a stored document, in its `_thor` field. */
export interface Stamp {
  readonly format: number
  /** The compare-and-set token. Every write sets a new, unique value. */
  readonly revision: string
  /** The `View.definition` that built the document. */
  readonly definition: string
  /** False on a tombstone. */
  readonly live: boolean
  readonly writtenAt: Date
  readonly cause: string
  /** A hash of each field of the output. Used only to report which fields a rebuild changed. */
  readonly digests: readonly number[]
  /** By field name, the result of `getSortKey` for each field that has one. */
  readonly sortKeys?: Readonly<Record<string, string>>
  /** The clock calls of the document keep their results from `validFrom` (inclusive) to `wakeAt` (exclusive). */
  readonly validFrom?: Date
  readonly wakeAt?: Date
  readonly expiresAt?: Date
  readonly owed?: OwedMarker
}

/** Whether the source's clock has reached the document's wake-up, or has stepped back before `validFrom`. */
export const isDue = ({ validFrom, wakeAt }: Stamp, now: Date): boolean =>
  Boolean((wakeAt && wakeAt <= now) || (validFrom && validFrom > now))

/** One key's stamps, by output index. Null: the document does not exist. Undefined: not loaded. */
export type Stamps = readonly (Stamp | null | undefined)[]
