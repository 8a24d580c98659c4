import type { PartitionOffsets } from '../ports/broker.ts'
import { getStartOffset, type OffsetTracker } from './offset-tracker.ts'

const MAX_SAMPLE_COUNT = 256

/** A partition's high watermark, and when it was first observed. */
interface HighWatermarkSample {
  readonly high: number
  readonly atMs: number
}

/** The lag of one assignment, computed from the offsets that its checkpoints read anyway. */
export class ConsumerLag {
  readonly #tracker: OffsetTracker
  /** By partition, oldest first. */
  readonly #samples = new Map<number, HighWatermarkSample[]>()

  constructor(tracker: OffsetTracker) {
    this.#tracker = tracker
  }

  get messageCount(): number {
    return this.#tracker.brokerOffsets.reduce(
      (sum, offsets) => sum + Math.max(0, offsets.high - this.#getFinishedOffset(offsets)),
      0,
    )
  }

  /** When the oldest unfinished message was first observed. Infinity if there is none. */
  get sinceMs(): number {
    return Math.min(
      ...this.#tracker.brokerOffsets.map(
        (offsets) => this.#getUnfinishedSamples(offsets)[0]?.atMs ?? Infinity,
      ),
    )
  }

  /** Call it after each checkpoint. */
  recordSample(atMs: number): void {
    for (const offsets of this.#tracker.brokerOffsets) {
      const { partition, high } = offsets
      const samples = this.#getUnfinishedSamples(offsets)
      if (high > (samples.at(-1)?.high ?? this.#getFinishedOffset(offsets))) samples.push({ high, atMs })
      this.#samples.set(
        partition,
        samples.length > MAX_SAMPLE_COUNT ? samples.filter((_, index) => index % 2 === 0) : samples,
      )
    }
  }

  #getFinishedOffset(offsets: PartitionOffsets): number {
    return this.#tracker.getCommittableOffset(offsets.partition) ?? getStartOffset(offsets)
  }

  #getUnfinishedSamples(offsets: PartitionOffsets): HighWatermarkSample[] {
    const finishedOffset = this.#getFinishedOffset(offsets)
    return (this.#samples.get(offsets.partition) ?? []).filter(({ high }) => high > finishedOffset)
  }
}
