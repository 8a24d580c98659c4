import type { Assignment, Broker, PartitionOffsets } from '../ports/broker.ts'
import type { CheckpointStore } from '../state/checkpoint-store.ts'
import { getTopicStreamId, REWIND_POSITION } from '../state/stream-ids.ts'
import type { OffsetTracker } from './offset-tracker.ts'

export interface GroupSubscription {
  /** Identifies the subscription in checkpoints, health and metrics. A topic may have several. */
  readonly name: string
  readonly topic: string
  readonly group: string
  /** Whether to restart from the oldest message when the store may lack what was consumed. */
  readonly rewindsOnGap?: boolean
}

/**
 * Records the finished offsets in the store, and then commits them. So a committed offset is never ahead
 * of its record, and a record is always within the log, unless messages were lost.
 * Returns false if the consumer must rejoin its group and restart from the committed offsets.
 */
export async function checkpointOffsets(
  { broker, checkpoints }: { readonly broker: Broker; readonly checkpoints: CheckpointStore },
  { name, topic, group, rewindsOnGap }: GroupSubscription,
  assignment: Assignment,
  tracker: OffsetTracker,
): Promise<boolean> {
  const streamId = getTopicStreamId(name)
  const readPartitions = async () => {
    const allOffsets = await broker.getOffsets(topic, group)
    const assigned = allOffsets.filter(({ partition }) => assignment.partitions.includes(partition))
    tracker.brokerOffsets = assigned
    const positions = await checkpoints.getPositions(streamId)
    return assigned.map((offsets) => {
      const position = positions.get(String(offsets.partition))
      const recorded = position === undefined ? undefined : Number(position)
      return {
        ...offsets,
        recorded,
        gap: recorded === undefined ? undefined : describeGap(offsets, recorded),
      }
    })
  }

  let partitions = await readPartitions()
  // If this process paused between the two reads while a new owner advanced, one read shows a false gap.
  if (partitions.some(({ gap }) => gap)) partitions = await readPartitions()

  const partitionsToReset = partitions.filter(({ recorded, gap }) => gap || recorded === undefined)
  const partitionWithGap = partitionsToReset.find(({ gap }) => gap)
  if (partitionWithGap) {
    await checkpoints.recordGap(
      streamId,
      `Partition ${partitionWithGap.partition} of ${topic}: ${partitionWithGap.gap}`,
    )
  } else if (partitionsToReset.some(({ low, committed }) => (committed ?? low) > 0)) {
    await checkpoints.startEpoch(streamId, `Reading of ${topic} began after its first message.`)
  }
  const resetOffsets = new Map(
    partitionsToReset.map((offsets) => [
      offsets.partition,
      rewindsOnGap ? offsets.low : getResumeOffset(offsets),
    ]),
  )
  tracker.isRewound ||=
    rewindsOnGap === true && partitionsToReset.some(({ low, committed = low }) => committed > low)
  await assignment.commit(resetOffsets)
  // That commit does nothing after a revocation, and a record without a commit would look like a gap.
  if (partitionsToReset.some(isUncommitted) && (await readPartitions()).some(isUncommitted))
    return !partitionWithGap
  await Promise.all(
    partitionsToReset.map(({ partition, recorded }) => {
      const [positionKey, position] = [String(partition), String(resetOffsets.get(partition))]
      return recorded === undefined
        ? checkpoints.initializePosition(streamId, positionKey, position)
        : checkpoints.advancePosition(streamId, positionKey, String(recorded), position)
    }),
  )
  if (partitionWithGap || tracker.isRewound) return false

  const offsetsToCommit = new Map<number, number>()
  await Promise.all(
    partitions.map(async ({ partition, committed, recorded = resetOffsets.get(partition) ?? 0 }) => {
      const finished = tracker.getCommittableOffset(partition)
      if (finished === undefined || finished === committed) return
      const isRecorded =
        finished <= recorded ||
        (await checkpoints.advancePosition(streamId, String(partition), String(recorded), String(finished)))
      if (isRecorded) offsetsToCommit.set(partition, finished)
    }),
  )
  await assignment.commit(offsetsToCommit)
  return true
}

const isUncommitted = ({ committed }: PartitionOffsets) => committed === undefined

function describeGap({ low, high, committed }: PartitionOffsets, recorded: number): string | undefined {
  if (recorded === REWIND_POSITION) return 'the collection of its inbox was emptied, dropped or restored.'
  if (recorded < low)
    return `messages passed their retention before they were read (checkpoint ${recorded}, oldest offset ${low}).`
  if (recorded > high)
    return `its log ends before its checkpoint (checkpoint ${recorded}, end offset ${high}).`
  if (committed === undefined) return `the consumer group has no committed offset (checkpoint ${recorded}).`
  if (committed <= recorded) return undefined
  return `the store is behind its offset, as after a restore from backup (checkpoint ${recorded}, committed offset ${committed}).`
}

function getResumeOffset({ low, high, committed = low }: PartitionOffsets): number {
  return committed < low || committed > high ? low : committed
}
