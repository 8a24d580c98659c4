import type { PartitionOffsets } from '../ports/broker.ts'

/** Tracks the committable offset of each partition of one assignment, while messages finish in any order. */
export class OffsetTracker {
  /** By partition: the offset after the last delivered message. */
  readonly deliveredOffsets = new Map<number, number>()
  /** The committed offsets were reset, so this tracker's must never be committed, even by a retried checkpoint. */
  isRewound = false
  /** As of the last checkpoint. */
  brokerOffsets: readonly PartitionOffsets[] = []
  /** By partition: the unfinished messages, oldest first. */
  readonly #holds = new Map<number, Set<{ readonly offset: number }>>()

  get isDrained(): boolean {
    return this.#holds.values().every((holds) => holds.size === 0)
  }

  /** Keeps the committable offset at or before `offset` until the returned function is called. */
  hold(partition: number, offset: number): () => void {
    const holds = this.#holds.getOrInsertComputed(partition, () => new Set())
    const hold = { offset }
    holds.add(hold)
    this.deliveredOffsets.set(partition, offset + 1)
    return () => void holds.delete(hold)
  }

  /** The first unfinished offset. Undefined if nothing was delivered. */
  getCommittableOffset(partition: number): number | undefined {
    const [oldest] = this.#holds.get(partition) ?? []
    return oldest?.offset ?? this.deliveredOffsets.get(partition)
  }

  hasUndeliveredMessages(brokerOffsets: readonly PartitionOffsets[]): boolean {
    return brokerOffsets.some(
      (offsets) => (this.deliveredOffsets.get(offsets.partition) ?? getStartOffset(offsets)) < offsets.high,
    )
  }
}

/** Where a new member of the consumer group starts. */
export const getStartOffset = ({ low, committed = low }: PartitionOffsets) => Math.max(low, committed)
