import type { Environment } from '../base/environment.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { CheckpointRecord, StreamRecord } from '../ports/records.ts'

const LOST_CHANGES_ALARM = 'lost-changes'

interface Dependencies {
  readonly env: Environment
  readonly streams: RecordCollection<StreamRecord>
  readonly checkpoints: RecordCollection<CheckpointRecord>
}

/** Stores the epoch and the positions of each stream of changes, so that a gap in one can be detected. */
export class CheckpointStore {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  listStreams(): Promise<StreamRecord[]> {
    return this.#dependencies.streams.find()
  }

  /** Declares the stream complete from now on. Every view that reads it then gets a full load. */
  async startEpoch(streamId: string, cause: string, { lost = false, emptied = false } = {}): Promise<void> {
    const { env, streams } = this.#dependencies
    const atMs = env.now()
    const epoch = { epoch: env.generateId(), cause, lost, emptied, atMs }
    await streams.upsert([{ id: streamId, set: lost ? { ...epoch, lastLoss: { cause, atMs } } : epoch }])
  }

  /** Starts an epoch after changes were lost, and raises the alarm. */
  async recordGap(
    streamId: string,
    cause: string,
    {
      emptied = false,
      alarm = LOST_CHANGES_ALARM,
      consequence = 'Every view that reads this stream will be rebuilt.',
    } = {},
  ): Promise<void> {
    await this.startEpoch(streamId, cause, { lost: true, emptied })
    this.#raiseAlarm(streamId, `${cause} ${consequence}`, alarm)
  }

  /** Raises the alarm and starts no epoch. `consequence` is a sentence about the sweep that the caller starts. */
  async recordLoss(streamId: string, cause: string, consequence: string): Promise<void> {
    const { env, streams } = this.#dependencies
    await streams.update({ id: streamId }, { lastLoss: { cause, atMs: env.now() } })
    this.#raiseAlarm(streamId, `${cause} ${consequence}`)
  }

  /** By position key: a topic's partition number, or a field of `SourceCheckpoint`. */
  async getPositions(streamId: string): Promise<Map<string, string>> {
    const records = await this.#dependencies.checkpoints.find({ stream: streamId })
    return new Map(records.map(({ part, position }) => [part, position]))
  }

  /** Does nothing if `positionKey` has a position, so a delayed write cannot move it back. */
  initializePosition(streamId: string, positionKey: string, position: string): Promise<void> {
    const set = { stream: streamId, part: positionKey }
    return this.#dependencies.checkpoints.upsert([
      { id: `${streamId}/${positionKey}`, set, initial: { position } },
    ])
  }

  /** A compare-and-set. Returns false if the position is no longer `from`. */
  advancePosition(streamId: string, positionKey: string, from: string, to: string): Promise<boolean> {
    return this.#dependencies.checkpoints.update(
      { id: `${streamId}/${positionKey}`, position: from },
      { position: to },
    )
  }

  /** After a gap, call `recordGap` first. In the other order, a crash in between would hide the gap. */
  resetPositions(streamId: string, positions: ReadonlyMap<string, string>): Promise<void> {
    return this.#dependencies.checkpoints.upsert(
      [...positions].map(([positionKey, position]) => ({
        id: `${streamId}/${positionKey}`,
        set: { stream: streamId, part: positionKey, position },
      })),
    )
  }

  async removePosition(streamId: string, positionKey: string): Promise<void> {
    await this.#dependencies.checkpoints.remove([{ id: `${streamId}/${positionKey}` }])
  }

  #raiseAlarm(streamId: string, message: string, alarm = LOST_CHANGES_ALARM): void {
    this.#dependencies.env.log.error({ alarm, stream: streamId }, message)
  }
}
