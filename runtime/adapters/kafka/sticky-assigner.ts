import { AssignerProtocol, type PartitionAssigner } from 'kafkajs'
import { assignSticky } from '../../base/partitioning.ts'

const PROTOCOL_NAME = 'thor-sticky'
const PROTOCOL_VERSION = 0

const { MemberMetadata, MemberAssignment } = AssignerProtocol

/**
 * Each member sends the partitions that it owned to the group leader, in the user data of its join request.
 * `beforeJoin` is called by the hook that `applyKafkaJsPatches` adds.
 */
export function createStickyAssigner(
  topic: string,
  getOwnedPartitions: () => readonly number[],
  beforeJoin: () => Promise<void>,
): PartitionAssigner {
  return ({ cluster }) => ({
    name: PROTOCOL_NAME,
    version: PROTOCOL_VERSION,
    beforeJoin,
    protocol({ topics }) {
      const userData = Buffer.from(JSON.stringify(getOwnedPartitions()))
      return {
        name: PROTOCOL_NAME,
        metadata: MemberMetadata.encode({ version: PROTOCOL_VERSION, topics, userData }),
      }
    },
    async assign({ members }) {
      const previousAssignment = new Map(
        members.map(({ memberId, memberMetadata }) => [memberId, parseOwnedPartitions(memberMetadata)]),
      )
      const partitions = cluster
        .findTopicPartitionMetadata(topic)
        .map(({ partitionId }) => partitionId)
        .sort((a, b) => a - b)
      return [...assignSticky(previousAssignment, partitions)].map(([memberId, assignedPartitions]) => ({
        memberId,
        memberAssignment: MemberAssignment.encode({
          version: PROTOCOL_VERSION,
          assignment: { [topic]: assignedPartitions },
          userData: Buffer.alloc(0),
        }),
      }))
    },
  })
}

/** Malformed metadata counts as no partitions. Throwing would fail every rebalance that includes the member. */
function parseOwnedPartitions(memberMetadata: Buffer): number[] {
  try {
    const partitions: unknown = JSON.parse(String(MemberMetadata.decode(memberMetadata)?.userData))
    return Array.isArray(partitions) ? [...new Set(partitions.filter(Number.isInteger))] : []
  } catch {
    return []
  }
}
