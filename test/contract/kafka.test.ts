import { createRequire } from 'node:module'
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest'
import { KafkaBroker } from '../../runtime/adapters/kafka/broker.ts'
import { createKafkaClient } from '../support/cluster/kafka-client.ts'
import { servers } from '../support/cluster/servers.ts'
import { waitUntil } from '../support/wait-until.ts'
import { createTopic, describeBrokerContract } from './suites/broker.ts'
import { runInBackground } from './suites/helpers.ts'

const require = createRequire(import.meta.url)
/** The kafkajs client for one broker. Tests mock its methods to inject protocol errors. */
const brokerPrototype = require('kafkajs/src/broker/index.js').prototype
const { createErrorFromCode } = require('kafkajs/src/protocol/error.js')
const NOT_LEADER = 6
const UNKNOWN_MEMBER = 25

let broker
let admin

beforeAll(async () => {
  broker = new KafkaBroker({ brokers: [servers.kafka], sessionTimeoutMs: 10_000 })
  admin = createKafkaClient(servers.kafka).admin()
  await admin.connect()
})
afterEach(() => void vi.restoreAllMocks())
afterAll(() => Promise.all([broker.close(), admin.disconnect()]))

describeBrokerContract(() => broker)

describe('kafkajs', () => {
  test('publish rejects after a leader change, because the kafkajs retry can drop messages', async () => {
    const { publishValues } = await createTopic(broker)
    const produce = vi
      .spyOn(brokerPrototype, 'produce')
      .mockRejectedValueOnce(createErrorFromCode(NOT_LEADER))
    await expect(publishValues(0, 'a')).rejects.toThrow('not the leader')
    expect(produce).toHaveBeenCalledOnce()
    await publishValues(0, 'a')
  })

  test('consume and peek start at the oldest message if the offset was deleted by retention', async () => {
    const { topic, publishValues, joinGroup } = await createTopic(broker)
    await publishValues(0, 'a', 'b', 'c')
    const first = joinGroup({ release: ({ commit }) => commit(new Map([[0, 1]])) })
    await first.waitForValues('a', 'b', 'c')
    await first.stop()
    await admin.fetchTopicOffsets(topic)
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '2' }] })
    expect((await broker.peek(topic, new Map([[0, 1]]), 5)).get(0)).toMatchObject([{ offset: 2 }])
    await joinGroup().waitForValues('c')
  })

  test('a rejoin that emits no event releases the handler first, and redelivers uncommitted messages', async () => {
    const { publishValues, joinGroup } = await createTopic(broker)
    await publishValues(0, 'a')
    const member = joinGroup()
    await member.waitForValues('a')
    vi.spyOn(brokerPrototype, 'fetch').mockRejectedValueOnce(createErrorFromCode(NOT_LEADER))
    await waitUntil(() => expect(member.sessions[1]?.values).toEqual(['a']))
    expect(member.sessions[0].released).toBe(true)
  })

  test('a blocked handler keeps sending heartbeats, and is released when the group removes the member', async () => {
    const { publishValues, joinGroup } = await createTopic(broker)
    await publishValues(0, 'a')
    const delivery = Promise.withResolvers()
    const member = joinGroup({ deliver: () => delivery.promise, release: delivery.resolve })
    await member.waitForValues('a')
    const heartbeat = vi.spyOn(brokerPrototype, 'heartbeat')
    await waitUntil(() => expect(heartbeat.mock.calls.length).toBeGreaterThan(1))
    expect(member.sessions).toMatchObject([{ released: false }])
    heartbeat.mockRejectedValueOnce(createErrorFromCode(UNKNOWN_MEMBER))
    await waitUntil(() => expect(member.sessions[0].released).toBe(true))
  })

  test('consume rejects if the handler fails to release after a failed heartbeat', async () => {
    const { publishValues, joinGroup } = await createTopic(broker)
    await publishValues(0, 'a')
    const delivery = Promise.withResolvers()
    const member = joinGroup({
      deliver: () => delivery.promise,
      async release() {
        // Unblock in a later tick, so that nothing awaits the release yet when it rejects.
        setImmediate(delivery.resolve)
        throw new Error('release failed')
      },
    })
    await member.waitForValues('a')
    vi.spyOn(brokerPrototype, 'heartbeat').mockRejectedValueOnce(createErrorFromCode(UNKNOWN_MEMBER))
    await expect(member.ended).rejects.toThrow('release failed')
  })

  test('consume rejects if creating the handler throws during a rejoin', async () => {
    const { topic } = await createTopic(broker)
    const createHandler = vi.fn(() => {
      throw new Error('createHandler failed')
    })
    createHandler.mockReturnValueOnce({ async deliver() {}, async release() {} })
    const member = runInBackground((signal) => broker.consume(topic, topic, createHandler, signal))
    await waitUntil(() => expect(createHandler).toHaveBeenCalledOnce())
    vi.spyOn(brokerPrototype, 'heartbeat').mockRejectedValueOnce(createErrorFromCode(UNKNOWN_MEMBER))
    await expect(member.ended).rejects.toThrow('createHandler failed')
  })

  test('a blocked handler is released on a rebalance, and the next owner resumes from its last commit', async () => {
    const { publishValues, joinGroup } = await createTopic(broker, 2)
    await Promise.all([0, 1].map((partition) => publishValues(partition, 'done', 'pending')))
    const delivery = Promise.withResolvers()
    const first = joinGroup({
      deliver: () => delivery.promise,
      async release({ partitions, commit }) {
        delivery.resolve()
        await commit(new Map(partitions.map((partition) => [partition, 1])))
      },
    })
    await first.waitForValues('done', 'pending')
    const second = joinGroup()
    await second.waitForValues('pending')
    expect(second.sessions).toHaveLength(1)
  })

  test('an idle connection sets no timer', () => {
    const RequestQueue = require('kafkajs/src/network/requestQueue/index.js')
    const queue = new RequestQueue({ maxInFlightRequests: null })
    queue.checkPendingRequests()
    const timer = queue.throttleCheckTimeoutId
    queue.destroy()
    expect(timer).toBeNull()
  })
})
