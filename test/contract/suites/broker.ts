import { describe, expect, test } from 'vitest'
import { waitUntil } from '../../support/wait-until.ts'
import { createUniqueName, runInBackground } from './helpers.ts'

/**
 * Creates a topic. `joinGroup` adds a member to a group of the same name, and records one session per
 * assignment.
 */
export async function createTopic(broker, partitionCount = 1) {
  const topic = createUniqueName()
  await broker.ensureTopic(topic, partitionCount)
  return {
    topic,
    publishValues: (partition, ...values) =>
      broker.publish(
        topic,
        values.map((text) => ({ partition, value: Buffer.from(text) })),
      ),
    getCommittedOffsets: async () =>
      (await broker.getOffsets(topic, topic)).map(({ committed }) => committed),
    joinGroup({ deliver = async (_session) => {}, release = async (_session) => {} } = {}) {
      const sessions = []
      const createHandler = (assignment) => {
        const session = { ...assignment, messages: [], values: [], released: false }
        sessions.push(session)
        return {
          async deliver(_, messages) {
            session.messages.push(...messages)
            session.values.push(...messages.map(({ value }) => String(value)))
            await deliver(session)
          },
          async release() {
            await release(session)
            session.released = true
          },
        }
      }
      return {
        ...runInBackground((signal) => broker.consume(topic, topic, createHandler, signal)),
        sessions,
        waitForValues: (...values) => waitUntil(() => expect(sessions.at(-1)?.values).toEqual(values)),
        waitForPartitionCount: (count) =>
          waitUntil(() => expect(sessions.at(-1)?.partitions).toHaveLength(count)),
      }
    },
  }
}

export function describeBrokerContract(getBroker) {
  describe('a broker', () => {
    test('creates a topic once, and returns its partition count', async () => {
      const topic = createUniqueName()
      expect(await Promise.all([1, 2].map(() => getBroker().ensureTopic(topic, 2)))).toEqual([2, 2])
      expect(await getBroker().ensureTopic(topic, 5)).toBe(2)
    })

    test('rejects a publish that it cannot store in full', async () => {
      const { topic } = await createTopic(getBroker())
      const createMessage = (partition) => ({ partition, value: null })
      await expect(getBroker().publish(topic, [createMessage(0), createMessage(7)])).rejects.toThrow(
        'partition 7',
      )
      await expect(getBroker().publish(createUniqueName(), [createMessage(0)])).rejects.toThrow()
    })

    test('delivers earlier messages to a new group, in order and byte for byte', async () => {
      const { topic, joinGroup } = await createTopic(getBroker())
      const first = { key: Buffer.from([255]), value: Buffer.from([0, 200]), headers: { why: '사과' } }
      await getBroker().publish(topic, [
        { partition: 0, ...first },
        { partition: 0, value: null },
      ])
      const { sessions } = joinGroup()
      await waitUntil(() =>
        expect(sessions[0]?.messages).toEqual([
          { offset: 0, atMs: expect.any(Number), ...first },
          { offset: 1, atMs: expect.any(Number), key: null, value: null, headers: {} },
        ]),
      )
    })

    test('does not auto-commit, and resumes from the committed offset', async () => {
      const { publishValues, joinGroup, getCommittedOffsets } = await createTopic(getBroker())
      await publishValues(0, 'a', 'b', 'c')
      const first = joinGroup()
      await first.waitForValues('a', 'b', 'c')
      await first.stop()
      expect(await getCommittedOffsets()).toEqual([undefined])

      const second = joinGroup({ release: ({ commit }) => commit(new Map([[0, 2]])) })
      await second.waitForValues('a', 'b', 'c')
      await second.stop()
      expect(await getCommittedOffsets()).toEqual([2])
      await joinGroup().waitForValues('c')
    })

    test('distributes partitions, and ignores a commit from an earlier assignment', async () => {
      const { publishValues, joinGroup, getCommittedOffsets } = await createTopic(getBroker(), 2)
      await Promise.all([publishValues(0, 'a'), publishValues(1, 'a')])
      const first = joinGroup()
      await first.waitForPartitionCount(2)
      const second = joinGroup()
      await Promise.all([
        first.waitForPartitionCount(1),
        second.waitForPartitionCount(1),
        second.waitForValues('a'),
      ])
      const [retainedPartition, movedPartition] = [first, second].map(
        ({ sessions }) => sessions.at(-1).partitions[0],
      )
      expect([retainedPartition, movedPartition].sort()).toEqual([0, 1])

      expect(first.sessions[0].released).toBe(true)
      await first.sessions[0].commit(new Map([[movedPartition, 1]]))
      expect(await getCommittedOffsets()).toEqual([undefined, undefined])

      await second.stop()
      await first.waitForPartitionCount(2)
    })

    test('rejects if the handler throws a TypeError, and loses no message', async () => {
      const { publishValues, joinGroup } = await createTopic(getBroker())
      await publishValues(0, 'a')
      const failingMember = joinGroup({ deliver: () => Promise.reject(new TypeError('a bug')) })
      await expect(failingMember.ended).rejects.toThrow('a bug')
      expect(failingMember.sessions.every(({ released }) => released)).toBe(true)
      await joinGroup().waitForValues('a')
    })

    test('peeks from an offset without committing, and returns no message at the high watermark', async () => {
      const { topic, publishValues } = await createTopic(getBroker(), 3)
      await Promise.all([publishValues(0, 'a', 'b', 'c', 'd'), publishValues(2, 'not requested')])
      const peekedMessages = await getBroker().peek(
        topic,
        new Map([
          [0, 1],
          [1, 0],
        ]),
        2,
      )
      const values = [...peekedMessages].map(([partition, messages]) => [
        partition,
        messages.map(({ value }) => `${value}`),
      ])
      expect(Object.fromEntries(values)).toEqual({ 0: ['b', 'c'], 1: [] })
      expect(await getBroker().getOffsets(topic, topic)).toEqual(
        [4, 0, 1].map((high, partition) => ({ partition, low: 0, high, committed: undefined })),
      )
    })
  })
}
