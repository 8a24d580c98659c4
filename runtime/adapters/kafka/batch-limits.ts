// kafkajs decodes an entire fetch response without limits, and refetches an undecodable batch indefinitely.
import { MAX_MESSAGE_BYTES, REFUSED_HEADER } from '../../ports/message-limits.ts'
import { BatchTooLargeError } from './codecs.ts'

/** A batch is decoded in one step. A 1 MB batch, the broker's default maximum, has fewer records. */
export const MAX_BATCH_RECORDS = 500_000
/** kafkajs spreads the decoded records into one `push` call, so a larger slice overflows the stack. */
const MAX_SLICE_RECORDS = 50_000
/** kafkajs merges headers in quadratic time, which blocks the event loop. */
export const MAX_HEADERS = 1000
/** Memory used by a decoded record, excluding its key and value. */
const RECORD_OVERHEAD_BYTES = 300

/** Byte offsets of the fields in a record batch header. */
const FIELD_OFFSETS = {
  length: 8,
  attributes: 21,
  lastOffsetDelta: 23,
  maxTimestamp: 35,
  producerId: 43,
  recordCount: 57,
}
const TRANSACTIONAL_FLAG = 0x10

/** A read position in one partition's data in a fetch response. */
interface FetchCursor {
  readonly buffer: Buffer
  offset: number
}

interface DecodedRecord {
  readonly key: Buffer | null
  readonly value: Buffer | null
}

export type DecodeBatch = (cursor: FetchCursor) => Promise<{ records: DecodedRecord[] }>
export type ReadHeaders = (readHeader: unknown) => { key: string; value: Buffer | string }[]

const decodedByteCounts = new WeakMap<FetchCursor, number>()
/** The decoded records of the current batch that were not yet returned, and the batch's end offset. */
const pendingBatches = new WeakMap<FetchCursor, { records: DecodedRecord[]; end: number }>()

/**
 * Wraps `decodeBatch` so that it enforces the limits and returns a large batch in slices. kafkajs calls the
 * decoder while bytes remain, so the cursor advances past a batch only with its last slice.
 */
export function limitBatchSize(decodeBatch: DecodeBatch): DecodeBatch {
  return async (cursor) => {
    const start = cursor.offset
    const batch = pendingBatches.get(cursor) ?? {
      records: await decodeWithinLimits(cursor, decodeBatch),
      end: cursor.offset,
    }
    const records = batch.records.splice(0, MAX_SLICE_RECORDS)
    const isLastSlice = batch.records.length === 0
    if (isLastSlice) pendingBatches.delete(cursor)
    else pendingBatches.set(cursor, batch)
    cursor.offset = isLastSlice ? batch.end : start
    return { records }
  }
}

/** Wraps `readHeaders` so that more than `MAX_HEADERS` headers are replaced by one `REFUSED_HEADER`. */
export function limitHeaderCount(readHeaders: ReadHeaders): ReadHeaders {
  return function (this: unknown, readHeader) {
    const headers = readHeaders.call(this, readHeader)
    if (headers.length <= MAX_HEADERS) return headers
    const reason = `Message has ${headers.length} headers; expected at most ${MAX_HEADERS}.`
    return [{ key: REFUSED_HEADER, value: reason }]
  }
}

async function decodeWithinLimits(cursor: FetchCursor, decodeBatch: DecodeBatch): Promise<DecodedRecord[]> {
  let decodedBytes = decodedByteCounts.get(cursor) ?? 0
  const { buffer, offset: start } = cursor
  const end = start + FIELD_OFFSETS.length + 4 + buffer.readInt32BE(start + FIELD_OFFSETS.length)
  if (decodedBytes > MAX_MESSAGE_BYTES || end > buffer.length) {
    // kafkajs catches an error of this name and fetches the remaining batches again.
    const error = new Error('Record batch is truncated or follows the decoded size limit of the fetch.')
    throw Object.assign(error, { name: 'KafkaJSPartialMessageError' })
  }
  const batch = buffer.subarray(start, end)
  try {
    if (batch.readInt32BE(FIELD_OFFSETS.recordCount) > MAX_BATCH_RECORDS)
      throw new BatchTooLargeError(`${MAX_BATCH_RECORDS} messages`)
    const { records } = await decodeBatch(cursor)
    for (const { key, value } of records)
      decodedBytes += RECORD_OVERHEAD_BYTES + (key?.length ?? 0) + (value?.length ?? 0)
    decodedByteCounts.set(cursor, decodedBytes)
    return records
  } catch (error) {
    if (!(error instanceof BatchTooLargeError)) throw error
    cursor.offset = end
    return [createPlaceholderRecord(batch, error.message)]
  }
}

/** One record whose value is the raw batch. It has the batch's last offset, so consumption resumes after it. */
function createPlaceholderRecord(batch: Buffer, reason: string) {
  return {
    offset: String(batch.readBigInt64BE(0) + BigInt(batch.readInt32BE(FIELD_OFFSETS.lastOffsetDelta))),
    timestamp: String(batch.readBigInt64BE(FIELD_OFFSETS.maxTimestamp)),
    key: null,
    value: batch,
    headers: { [REFUSED_HEADER]: reason },
    batchContext: {
      producerId: String(batch.readBigInt64BE(FIELD_OFFSETS.producerId)),
      inTransaction: (batch.readInt16BE(FIELD_OFFSETS.attributes) & TRANSACTIONAL_FLAG) > 0,
    },
  }
}
