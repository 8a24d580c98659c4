import type { CapturedTable } from '../../actors/cdc/captured-tables.ts'

/**
 * The external tool that writes a source's change topics, as far as the source database shows it. Each
 * `checkpoint` is one that an earlier observation returned, and must be read before the call.
 */
export interface ChangeProducer {
  /** Undefined if it is unknown which log the tool reads. */
  getLog(checkpoint: string | undefined): Promise<ProducerLog | undefined>
  observe(checkpoint: string | undefined, tables: readonly CapturedTable[]): Promise<ProducerObservation>
}

export interface ProducerLog {
  readonly hasReader: boolean
  /** At or after every transaction that has committed. */
  readonly endPosition: bigint
  /** The tool has published or skipped every change up to here. */
  readonly confirmedPosition: bigint
  /** Whether an interruption has yet to be recorded. */
  readonly isInterrupted: boolean
}

export interface ProducerObservation {
  /** Opaque. It preserves `interruption`, so that a later observation reports it again. */
  readonly checkpoint: string
  readonly log: ProducerLog | undefined
  /** Why changes may not be reaching the topics, with the fix. Undefined while the tool is streaming. */
  readonly outage: string | undefined
  /** What the tool's configuration leaves out of the watched tables, each with the fix. */
  readonly omissions: readonly string[]
  /** `nextCheckpoint` is stored once the interruption is recorded. */
  readonly interruption: (Interruption & { readonly nextCheckpoint: string }) | undefined
  readonly writeCounters: readonly WriteCounter[]
}

/** A period whose changes may be missing from the topics. A sweep repairs it once the tool is streaming. */
export interface Interruption {
  /** The end of a sentence. */
  readonly cause: string
  /** False if a loss is possible, but there is no evidence of one. */
  readonly isLoss: boolean
}

export interface WriteCounter {
  readonly table: string
  /** Each change of the table is expected in one of these. */
  readonly topics: readonly string[]
  /** Increases only with committed row changes. It may be reset, and it lags behind the commits. */
  readonly count: number
}
