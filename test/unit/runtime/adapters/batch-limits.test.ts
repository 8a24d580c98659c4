import { createRequire } from 'node:module'
import kafkajs from 'kafkajs'
import { expect, test } from 'vitest'
import { MAX_BATCH_RECORDS, MAX_HEADERS } from '../../../../runtime/adapters/kafka/batch-limits.ts'
import { applyKafkaJsPatches } from '../../../../runtime/adapters/kafka/kafkajs-patches.ts'
import { REFUSED_HEADER } from '../../../../runtime/ports/message-limits.ts'

applyKafkaJsPatches()
const requireProtocol = (path) => createRequire(import.meta.url)(`kafkajs/src/protocol/${path}`)
const [Decoder, Encoder, Record] = ['decoder', 'encoder', 'recordBatch/record/v0'].map(requireProtocol)

async function encodeBatch(recordCount, value, firstOffset = 0) {
  const batch = await requireProtocol('recordBatch/v0').RecordBatch({
    compression: kafkajs.CompressionTypes.GZIP,
    records: Array(recordCount).fill(Record({ value })),
    firstOffset,
    lastOffsetDelta: recordCount - 1,
  })
  return batch.buffer
}

const decodeFetchResponse = (...batches) =>
  requireProtocol('requests/fetch/v4/decodeMessages')(
    new Decoder(new Encoder().writeBytes(Buffer.concat(batches)).buffer),
  )

test('a batch with too many messages decodes to one placeholder with the raw batch, at its last offset', async () => {
  const batch = await encodeBatch(MAX_BATCH_RECORDS + 1, '')
  const [placeholder, nextMessage] = await decodeFetchResponse(
    batch,
    await encodeBatch(1, 'next', MAX_BATCH_RECORDS + 1),
  )
  expect([placeholder.offset, placeholder.value.equals(batch), String(nextMessage.value)]).toEqual([
    '500000',
    true,
    'next',
  ])
  expect(placeholder.headers[REFUSED_HEADER]).toMatch('500000 messages')
})

test('a batch with more messages than the argument limit of a call is decoded completely', async () => {
  const records = Array.from({ length: 150_001 }, (_, offsetDelta) => Record({ value: 'x', offsetDelta }))
  const compression = kafkajs.CompressionTypes.GZIP
  const { buffer } = await requireProtocol('recordBatch/v0').RecordBatch({ compression, records })
  const messages = await decodeFetchResponse(buffer)
  expect(messages.length).toBe(records.length)
  expect(messages.every(({ offset }, index) => offset === String(index))).toBe(true)
})

test('a batch that decompresses to 50 MB is decoded completely', async () => {
  expect((await decodeFetchResponse(await encodeBatch(10_000, Buffer.alloc(5000)))).length).toBe(10_000)
})

test('a truncated batch is deferred to the next fetch', async () => {
  const batch = await encodeBatch(2, 'whole')
  for (const length of [50, batch.length - 1])
    expect((await decodeFetchResponse(batch, batch.subarray(0, length))).length).toBe(2)
})

test('decoding stops after the decoded size limit, and defers the remaining batches to the next fetch', async () => {
  const batch = await encodeBatch(1, Buffer.alloc(16 << 20))
  expect(await decodeFetchResponse(batch, batch, batch).then(({ length }) => length)).toBe(2)
})

test('a message with too many headers is rejected without affecting the rest of its batch', async () => {
  const records = [MAX_HEADERS + 1, MAX_HEADERS].map((length, offsetDelta) => {
    const headers = Object.fromEntries(Array.from({ length }, (_, index) => [`h${index}`, 'x']))
    return Record({ value: 'kept', headers, offsetDelta })
  })
  const [placeholder, nextMessage] = await decodeFetchResponse(
    (await requireProtocol('recordBatch/v0').RecordBatch({ records })).buffer,
  )
  expect(placeholder.headers).toEqual({
    [REFUSED_HEADER]: 'Message has 1001 headers; expected at most 1000.',
  })
  expect([String(placeholder.value), Object.keys(nextMessage.headers).length]).toEqual(['kept', MAX_HEADERS])
})
