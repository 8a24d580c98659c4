import { ThorError } from '../core/error.ts'
import { assertValidTopicName } from './topic.ts'

export interface TableName {
  readonly schema: string
  readonly table: string
}

export interface ChangeMessage {
  readonly topic: string
  readonly key: Uint8Array | null
  readonly value: Uint8Array | null
  readonly headers: Readonly<Record<string, string>>
  /** The columns that the routes use, of the table that `change` belongs to. */
  getColumns?(change: RowChange): readonly WatchedColumn[]
}

/** A column that some route reads or compares. */
export interface WatchedColumn {
  readonly name: string
  /** The SQL type. For a domain, its base type. */
  readonly type: string
  /** Whether a route takes keys or lookup values from it. If not, it is only compared. */
  readonly isRouted: boolean
}

/** Values by column. Omit a column whose value is not in the message. */
export type RowValues = Readonly<Record<string, unknown>>

/** An insert has no `before`, a delete has no `after`, and a truncate has neither. */
export interface RowChange extends Partial<TableName> {
  readonly before?: RowValues | null
  readonly after?: RowValues | null
  /** It only repeats an earlier change, as a tombstone does, so it need not hold the routes' columns. */
  readonly echo?: boolean
  /** It is a table's last row in a snapshot. The tool may have skipped earlier deletes, so Thor sweeps. */
  readonly endsSnapshot?: boolean
  /**
   * The database's id of the transaction, which Thor waits for until it is visible, or `'visible'` for a
   * row that was read by a query. If omitted, Thor waits for every transaction that is writing now.
   */
  readonly transaction?: number | bigint | string
}

/** Reads a database's changes from Kafka topics that an external tool writes, instead of from its change log. */
export interface ChangeTopics {
  /** A list of topics, or the topic of each watched table and partition. With a function, a change need not name its table. */
  readonly topics: readonly string[] | ((table: TableName) => string)
  /** If it throws, the message goes to the dead-letter topic. */
  decode(message: ChangeMessage): readonly RowChange[] | Promise<readonly RowChange[]>
  /** Whether a column of this type arrives in the database's own text format. The default is true. */
  carries?(type: string): boolean
  /** If set, Thor observes the connector that writes the topics. */
  readonly connector?: ConnectorNames
}

/** The objects of a Debezium connector in the source database. Thor looks for those that are omitted. */
export interface ConnectorNames {
  /** The connector's `slot.name`, or false if the slot is on another server, such as a standby. */
  readonly slot?: string | false
  /** The connector's `publication.name`. */
  readonly publication?: string
}

export function assertValidChangeTopics(source: string, { topics, decode }: ChangeTopics): void {
  const hasTopics = typeof topics === 'function' || (Array.isArray(topics) && topics.length > 0)
  if (!hasTopics || typeof decode !== 'function') {
    throw new ThorError(
      'bad-view',
      `Source "${source}": option "changes" must be debezium({ topicPrefix }), or { topics, decode } with at least one topic.`,
    )
  }
  if (typeof topics !== 'function') for (const name of topics) assertValidTopicName(name)
}
