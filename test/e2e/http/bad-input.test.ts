import * as fc from 'fast-check'
import { CompressionTypes, Partitioners } from 'kafkajs'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { z } from 'zod'
import { inbox, postgres, topic, view } from '../../../actors/index.ts'
import { MAX_BATCH_BYTES } from '../../../runtime/adapters/kafka/codecs.ts'
import { MAX_MESSAGE_BYTES } from '../../../runtime/ports/message-limits.ts'
import { createCluster, TOKEN } from '../../support/cluster/cluster.ts'
import { createKafkaClient } from '../../support/cluster/kafka-client.ts'
import { servers } from '../../support/cluster/servers.ts'
import { corruptedJson, edgeCaseText, mutatedValue } from '../../support/faults/corruption.ts'
import { waitUntil } from '../../support/wait-until.ts'

const NOTES_TOPIC = `notes-${crypto.randomUUID()}`
const notes = inbox(topic(NOTES_TOPIC, z.object({ slug: z.string(), text: z.string() })), {
  key: ({ slug }) => slug,
  version: (_, { offset }) => offset,
})
const page = view('page', { version: 1, key: 'text' })
  .root('core', postgres('main'), {
    load: (db, keys) => db.selectFrom('page').where('slug', 'in', keys).select(['slug as key', 'rank']),
    dirty: (on) => [on('page').key('slug')],
  })
  .one('note', notes)
  .derive('rank', ['core'], ({ core }) => core.rank)
  .output('pages', {
    fields: ['rank', 'note'],
    liveCheck: true,
    indexes: { byRank: { rank: 'asc' } },
    queries: { ranked: { index: 'byRank', by: { rank: 'integer' } } },
  })

let cluster
let thor
let admin
let producer
let probeCount = 0

beforeAll(async () => {
  admin = createKafkaClient(servers.kafka).admin()
  producer = createKafkaClient(servers.kafka).producer({ createPartitioner: Partitioners.DefaultPartitioner })
  const configEntries = [{ name: 'max.message.bytes', value: String(2 * MAX_MESSAGE_BYTES) }]
  await admin.createTopics({
    waitForLeaders: false,
    topics: [{ topic: NOTES_TOPIC, numPartitions: 1, configEntries }],
  })
  await producer.connect()
  cluster = await createCluster({ views: [page], variables: { THOR_PARTITIONS: '1' } })
  await cluster.sql.main(
    "create table page (slug text primary key, rank int); insert into page values ('a', 1)",
  )
  thor = await cluster.start()
  await thor.waitUntilReady()
})
afterAll(async () => {
  await cluster?.close()
  await admin?.deleteTopics({ topics: [NOTES_TOPIC] })
  await Promise.all([admin?.disconnect(), producer?.disconnect()])
})

const produceMessages = (topic, values, compression?) =>
  producer.send({ topic, compression, messages: values.map((value) => ({ value })) })

/** Sends a message through the single partition of both topics, which proves that neither is stalled. */
async function expectPipelineHealthy() {
  const text = `probe ${++probeCount}`
  await produceMessages(NOTES_TOPIC, [JSON.stringify({ slug: 'a', text })])
  await waitUntil(async () => expect((await thor.get('/v1/pages/a')).body.note?.text).toBe(text))
  await waitUntil(async () =>
    expect((await thor.get('/healthz')).body).toEqual({ status: 'ok', failing: [] }),
  )
}

async function readLastDeadMessage() {
  const topic = `${cluster.namespace}.dead-letters`
  const { broker } = thor.thor.services
  const [{ high }] = await broker.getOffsets(topic, topic)
  return (await broker.peek(topic, new Map([[0, high - 1]]), 1)).get(0)[0]
}

describe('Kafka', () => {
  test('corrupted signals and messages do not block their partitions', async () => {
    const sampleCorrupted = (value) => fc.sample(corruptedJson(value), { seed: 1, numRuns: 300 })
    const signals = { format: 1, view: 'page', sections: ['note'], at: Date.now(), keys: ['a', 'b'] }
    await produceMessages(`${cluster.namespace}.signals`, [null, ...(await sampleCorrupted(signals))])
    await produceMessages(NOTES_TOPIC, [null, ...(await sampleCorrupted({ slug: 'a', text: 'x' }))])
    await expectPipelineHealthy()
  })

  const createOversizedMessage = () => [Buffer.alloc(MAX_MESSAGE_BYTES + (3 << 20))]
  const createHighlyCompressibleMessage = () => [Buffer.alloc(MAX_BATCH_BYTES + 1)]
  const { GZIP } = CompressionTypes
  test.each([
    [
      'a long key',
      () => [JSON.stringify({ slug: 'x'.repeat(3001), text: '' })],
      /3001 characters; expected at most 3000/,
      true,
    ],
    ['deep nesting', () => ['['.repeat(500_000)], /nested 200 deep/, true],
    ['a batch that expands', createHighlyCompressibleMessage, /once decompressed/, true, GZIP],
    [
      'a message too large for the dead message topic',
      createOversizedMessage,
      /only in the original topic/,
      false,
    ],
  ])('%s becomes a dead message that names the limit', async (_, values, cause, hasBytes, compression?) => {
    await produceMessages(NOTES_TOPIC, values(), compression)
    await expectPipelineHealthy()
    const { headers, value } = await readLastDeadMessage()
    expect([headers['thor-cause'], value !== null]).toEqual([expect.stringMatching(cause), hasBytes])
  })
})

describe('HTTP', () => {
  /** Valid values by parameter name, so that a request with one corrupted parameter passes the other checks. */
  const VALID_VALUES = {
    view: 'page',
    key: 'a',
    keys: ['a'],
    rank: 1,
    limit: 5,
    sections: ['note'],
    id: 'load/page',
  }

  async function sendRequest({ method, url, body }) {
    const headers = { authorization: `Bearer ${TOKEN}`, ...(body && { 'content-type': 'application/json' }) }
    const response = await fetch(thor.url + url, { method, headers, body })
    return {
      status: response.status,
      type: response.headers.get('content-type'),
      text: await response.text(),
    }
  }

  function createRequestArbitraries(path, method, { parameters = [], requestBody }) {
    const pickValidValues = (names) => Object.fromEntries(names.map((name) => [name, VALID_VALUES[name]]))
    const { schema } = requestBody?.content['application/json'] ?? {}
    const body = pickValidValues(Object.keys((schema?.anyOf?.[0] ?? schema)?.properties ?? {}))
    const validParameters = pickValidValues(parameters.map(({ name }) => name))
    const names = Object.keys(validParameters)
    const corruptedParameter =
      names.length > 0 ? fc.tuple(fc.constantFrom(...names), edgeCaseText) : undefined
    const encodeValue = (value) => encodeURIComponent(String(value).toWellFormed())
    const createRequest = (values, payload) => {
      const query = parameters.filter(
        (parameter) => parameter.in === 'query' && values[parameter.name] !== undefined,
      )
      const search = query.map(({ name }) => `${name}=${encodeValue(values[name])}`).join('&')
      const url = `${path.replace(/{(\w+)}/g, (_, name) => encodeValue(values[name]))}?${search}`
      return { method: method.toUpperCase(), url, body: payload }
    }
    return [
      corruptedParameter?.map(([name, text]) =>
        createRequest({ ...validParameters, [name]: text }, schema && JSON.stringify(body)),
      ),
      schema && mutatedValue(body).map((payload) => createRequest(validParameters, JSON.stringify(payload))),
      schema && corruptedJson(body).map((bytes) => createRequest(validParameters, bytes)),
    ].filter(Boolean)
  }

  test('no request to any documented route causes a 5xx', async () => {
    const samples = Object.entries((await thor.get('/docs/json')).body.paths)
      .flatMap(([path, methods]) =>
        Object.entries(methods).flatMap(([method, operation]) =>
          createRequestArbitraries(path, method, operation),
        ),
      )
      .map((arbitrary) => fc.sample(arbitrary, { seed: 1, numRuns: 25 }))
    const requests = (await Promise.all(samples))
      .flat()
      // A valid request for dead messages joins a consumer group, which takes too long to repeat.
      .filter(({ url }, index) => !url.includes('dead-messages') || index % 8 === 0)
    expect(requests.length).toBeGreaterThan(500)
    const failures = []
    for (const request of requests) {
      const { status, type, text } = await sendRequest(request)
      if (status >= 500 || (status >= 400 && !type?.startsWith('application/problem+json')))
        failures.push(`${request.method} ${request.url} ${request.body}: ${text}`)
    }
    expect(failures).toEqual([])
    await expectPipelineHealthy()
  })

  test.each([
    ['its size', JSON.stringify({ view: 'x'.repeat(1 << 20) }), 413],
    ['its keys', JSON.stringify({ view: 'page', keys: Array(1001).fill('a') }), 400],
    ['its nesting', `{"view":"page","keys":${'['.repeat(200_000)}${']'.repeat(200_000)}}`, 400],
  ])('a body is rejected for %s', async (_, body, status) => {
    expect((await sendRequest({ method: 'POST', url: '/ops/highway', body })).status).toBe(status)
  })

  test('a URL is rejected for its keys and for its length', async () => {
    expect((await thor.get(`/v1/pages?keys=${Array(201).fill('a')}`)).body.code).toBe('too-many-keys')
    expect((await thor.get(`/v1/pages/${'a'.repeat(17_000)}`)).status).toBe(431)
  })
})
