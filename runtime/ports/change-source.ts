import type { CapturedTable } from '../../actors/cdc/captured-tables.ts'
import type { TableChange } from '../../actors/routing/dirty-set.ts'
import type { ChangeTopics } from '../../actors/view/change-topics.ts'
import type { ChangeProducer } from './change-producer.ts'
import type { TransactionToken } from './source-database.ts'
import type { SourceDiagnostic } from './source-diagnostic.ts'

/** Where a database's changes come from. It stores nothing: `change-capture/` keeps the checkpoints. */
export type ChangeSource = DurableChangeSource | TransientChangeSource | TopicChangeSource

export interface TransactionDescriber {
  /** For an operator, oldest first. With no argument, it describes every writing transaction on the server. */
  describeTransactions?(transactions?: readonly TransactionToken[]): Promise<string[]>
}

/** A change log that outlives its reader, who resumes from a checkpoint. */
export interface DurableChangeSource extends TransactionDescriber {
  readonly kind: 'durable'
  /** Rejects, with the fix, if the source's configuration would lose changes. */
  prepare(): Promise<void>
  open(checkpoint: SourceCheckpoint, options: StreamOptions): Promise<OpenResult>
  /** A position at or after every transaction that has committed. */
  getEndPosition(): Promise<string>
  /** Negative if `left` is earlier in the log than `right`, and positive if it is later. */
  comparePositions(left: string, right: string): number
  /** Undefined while the log does not exist. */
  getLogStatus(): Promise<ChangeLogStatus | undefined>
}

/** Delivers only the changes that are committed while a stream is open. */
export interface TransientChangeSource extends TransactionDescriber {
  readonly kind: 'transient'
  /** Rejects, with the fix, if the source's configuration would lose changes. */
  prepare(): Promise<void>
  /** Calling `next` on the stream acknowledges the previous batch. */
  open(options: StreamOptions): Promise<ChangeStream>
}

/** An external tool, such as Debezium, writes the changes to Kafka topics. The connector describes the tables. */
export interface TopicChangeSource extends TransactionDescriber {
  readonly kind: 'topics'
  readonly format: ChangeTopics
  /** Undefined if the tool cannot be observed. */
  readonly producer?: ChangeProducer
  /** Rejects, with the fix, if the source's configuration would lose changes. */
  prepare(): Promise<void>
  inspect(): Promise<TopicCaptureState>
  /** Converts the `transaction` of a decoded change. Throws if it is not an id of this database product. */
  parseTransactionId(id: unknown): TransactionToken
}

export interface ChangeBatch {
  readonly changes: readonly TableChange[]
  /** The transactions that must be visible before the changed rows are read. */
  readonly transactions: readonly TransactionToken[]
  /** The commit time of the earliest change. */
  readonly atMs: number
}

export interface StreamOptions {
  /** Rejects a pending `open` or `next`. */
  readonly signal: AbortSignal
  /** For a stream that must read the catalog to decode a change. */
  waitUntilVisible(transactions: readonly TransactionToken[]): Promise<void>
}

export interface ChangeStream<Batch = ChangeBatch> {
  next(): Promise<Batch>
  /** Disconnects at once. A pending or later `next` rejects with `reason`. It may be called twice. */
  close(reason?: unknown): Promise<void>
}

/** `next` resolves every few seconds, with an empty batch if need be, so silence means a stall. */
export interface DurableChangeStream extends ChangeStream<ChangeBatch & LogCursor> {
  readonly startPosition: string
  /** Rejects if the configuration has become unsafe. */
  inspect(): Promise<LogCaptureState>
  /** Lets the server discard its log up to `position`. */
  confirm(position: string): void
}

export type OpenResult =
  | { readonly status: 'open'; readonly stream: DurableChangeStream }
  /** Another process is reading the log. */
  | { readonly status: 'busy' }
  /** The log must be created. Once `gapPosition` is recorded, the new log reports a gap wherever it starts. */
  | { readonly status: 'missing'; readonly gapPosition: string; create(): Promise<void> }

/** A position in a change log. Both values are opaque. */
export interface LogCursor {
  /** Reading may resume here once this batch and all earlier ones are handled. */
  readonly position: string
  /** Identifies the last commit up to `position`, which a server restored from a backup does not have. */
  readonly commit?: string
}

/** What is stored about a source. Only the connector interprets the values. */
export interface SourceCheckpoint extends Partial<LogCursor> {
  /** What was being captured, such as the versions of the server and of its watched tables. */
  readonly coverage?: string
  /** The structure of the watched tables, with which the connector detects DDL that changed rows. */
  readonly layout?: string
  /** The definitions of the objects that each section depends on, such as SQL views, functions and types. */
  readonly schema?: string
}

/** The state of a source's capture at one moment. */
export interface CaptureState {
  /** Describes what is captured. */
  readonly coverage: string
  compare(checkpoint: SourceCheckpoint): Promise<CaptureComparison>
  /** Called once a gap is recorded, so that the stream does not report it again. */
  acceptGap?(): void
}

/** DDL that may have changed the result of one section, with no change event. */
export interface SchemaChange {
  readonly view: string
  readonly section: string
  /** The end of a sentence. */
  readonly cause: string
  /** True if rows changed and were not captured. False for an ordinary migration. */
  readonly isLoss: boolean
  /** Whether a transaction that is still active may have written rows that are not captured. */
  readonly hasUncapturedWrites?: boolean
}

export interface SchemaComparison {
  /** Describes how the tables are stored, to detect DDL that changes rows and emits no change. */
  readonly layout: string
  readonly schema?: string
  /** Whether a table is newly watched, or captured in another way, which starts an epoch. By default, whether the coverage changed. */
  readonly hasNewTables?: boolean
  readonly changes?: readonly SchemaChange[]
  /** What `checkConfiguration` would now report about the queries. */
  readonly queryErrors?: readonly SourceDiagnostic[]
  /** Present if prepared statements may hold an old definition. Call it before the sweep. */
  readonly invalidatePlans?: () => Promise<void>
}

export interface CaptureComparison extends SchemaComparison {
  /** Why any change since the checkpoint may be missing, as the end of a sentence. */
  readonly gap?: string
}

export interface LogCaptureState extends CaptureState {
  /** The server may have discarded its log up to here. */
  readonly confirmedPosition: string
}

export interface TopicCaptureState extends CaptureState {
  readonly tables: readonly CapturedTable[]
  /** While there is any, the topics may lack changes that the routes need. */
  readonly diagnostics: readonly SourceDiagnostic[]
}

export interface ChangeLogStatus {
  readonly hasReader: boolean
  /** The size of the log that is not confirmed yet. */
  readonly lagBytes: number
}
