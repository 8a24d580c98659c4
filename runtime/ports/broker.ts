export interface ProducerMessage {
  readonly partition: number
  readonly value: Buffer | null
  readonly key?: Buffer | null
  readonly headers?: Readonly<Record<string, string>>
}

export interface ConsumedMessage {
  readonly offset: number
  readonly key: Buffer | null
  readonly value: Buffer | null
  readonly headers: Readonly<Record<string, string>>
  /** The message's timestamp, which its producer sets. */
  readonly atMs: number
}

export interface PartitionOffsets {
  readonly partition: number
  /** The low watermark: the oldest retained offset. */
  readonly low: number
  /** The high watermark: the offset of the next message. */
  readonly high: number
  readonly committed: number | undefined
}

/** The partitions that one member of a consumer group owns until the next rebalance. */
export interface Assignment {
  readonly partitions: readonly number[]
  /** Commits the next offset to read, by partition. Does nothing after the assignment is revoked. */
  commit(offsets: ReadonlyMap<number, number>): Promise<void>
}

export interface AssignmentHandler {
  /**
   * Called in offset order for each partition. Nothing more is fetched until it resolves.
   * `nextOffset` is past any transaction markers and aborted messages, which are not delivered.
   */
  deliver(partition: number, messages: readonly ConsumedMessage[], nextOffset?: number): Promise<void>
  /** Called on revocation. The rebalance waits for it, so it must be quick. */
  release(): Promise<void>
}

export interface Broker {
  /** Creates `topic` if it is missing. Returns its actual partition count. */
  ensureTopic(topic: string, partitionCount: number): Promise<number>
  hasTopic(topic: string): Promise<boolean>
  /** Whether the `cleanup.policy` of an existing topic includes `compact`. False if Thor may not read it. */
  isCompacted(topic: string): Promise<boolean>
  /** Resolves only once every message is durable. */
  publish(topic: string, messages: readonly ProducerMessage[]): Promise<void>
  /** Consumes `topic` as a member of `group`, from its committed offsets, until `signal` aborts or it fails. */
  consume(
    topic: string,
    group: string,
    onAssignment: (assignment: Assignment) => AssignmentHandler,
    signal: AbortSignal,
  ): Promise<void>
  getOffsets(topic: string, group: string): Promise<PartitionOffsets[]>
  /** Reads up to `limit` messages of each partition in `startOffsets`, without committing. */
  peek(
    topic: string,
    startOffsets: ReadonlyMap<number, number>,
    limit: number,
  ): Promise<Map<number, ConsumedMessage[]>>
}
