import { AssignerProtocol } from 'kafkajs'
import { expect, test } from 'vitest'
import { createStickyAssigner } from '../../../../runtime/adapters/kafka/sticky-assigner.ts'

const { MemberMetadata, MemberAssignment } = AssignerProtocol

const encodeMetadata = (userData) =>
  MemberMetadata.encode({ version: 0, topics: ['signals'], userData: Buffer.from(userData) })

test.each([
  ['invalid JSON', encodeMetadata('[0,')],
  ['null', encodeMetadata('null')],
  ['an object', encodeMetadata('{"length":9}')],
  ['non-integer elements', encodeMetadata('["0",null]')],
  ['a repeated partition', encodeMetadata('[2,2]')],
  ['truncated bytes', Buffer.of(0)],
])('assigns every partition once if the metadata of a member has %s', async (_, memberMetadata) => {
  const cluster = { findTopicPartitionMetadata: () => [0, 1, 2, 3].map((partitionId) => ({ partitionId })) }
  const assigner = createStickyAssigner(
    'signals',
    () => [],
    async () => {},
  )({ cluster })
  const members = [
    { memberId: 'valid', memberMetadata: encodeMetadata('[1,3]') },
    { memberId: 'malformed', memberMetadata },
  ]
  const assignments = (await assigner.assign({ members })).map(({ memberId, memberAssignment }) => [
    memberId,
    MemberAssignment.decode(memberAssignment).assignment.signals.toSorted(),
  ])
  expect(Object.fromEntries(assignments)).toEqual({ valid: [1, 3], malformed: [0, 2] })
})
