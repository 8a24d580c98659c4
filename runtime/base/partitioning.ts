import { crc32 } from 'node:zlib'
import type { Key } from '../../actors/core/key.ts'

export const getPartition = (key: Key, partitionCount: number): number => crc32(key) % partitionCount

/** Distributes `partitions` evenly over the members, moving as few as possible from their previous owners. */
export function assignSticky(
  previousAssignment: ReadonlyMap<string, readonly number[]>,
  partitions: readonly number[],
): Map<string, number[]> {
  const memberCount = previousAssignment.size
  const unassigned = new Set(partitions)
  // Members that owned the most partitions get the larger quotas, which minimizes moves.
  const members = [...previousAssignment].sort(
    ([a, ownedByA], [b, ownedByB]) => ownedByB.length - ownedByA.length || (a < b ? -1 : 1),
  )
  const assignments = members.map(([member, owned], rank) => {
    const quota =
      Math.floor(partitions.length / memberCount) + (rank < partitions.length % memberCount ? 1 : 0)
    const retained = owned.filter((partition) => unassigned.has(partition)).slice(0, quota)
    for (const partition of retained) unassigned.delete(partition)
    return { member, quota, retained }
  })
  const remaining = [...unassigned]
  return new Map(
    assignments.map(({ member, quota, retained }) => [
      member,
      [...retained, ...remaining.splice(0, quota - retained.length)],
    ]),
  )
}
