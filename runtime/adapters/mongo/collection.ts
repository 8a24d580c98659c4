import {
  type AnyBulkWriteOperation,
  BSON,
  type Filter,
  type FindOptions,
  MongoBulkWriteError,
  type Collection as MongoDbCollection,
  MongoInvalidArgumentError,
} from 'mongodb'
import { type Key, type KeyType, toKey } from '../../../actors/core/key.ts'
import type { Stamp } from '../../../actors/core/stamp.ts'
import type { ConditionalWrite } from '../../../actors/document/write.ts'
import type { FieldValues, Output } from '../../../actors/view/output.ts'
import { bisectFailures } from '../../base/batching.ts'
import type { ReadConsistency, Sentinel } from '../../ports/sentinel.ts'
import type {
  DocumentCollection,
  IndexRangeQuery,
  ScanQuery,
  StampedDocument,
  WriteRejection,
} from '../../ports/store.ts'
import type { ConsistentReader } from './consistent-reader.ts'
import { decodeDocument, toEncodable } from './encoding.ts'
import { DUPLICATE_KEY, SHARD_FAILURE_CODES } from './error-codes.ts'
import { createDeclaredIndexes, createInternalIndexes, createRangeOptions, LIVE_INDEX } from './indexes.ts'
import { SENTINEL_IDS } from './sentinel.ts'

const LIVE_RATIO_SAMPLE_SIZE = 200
const OVERSAMPLING_FACTOR = 10
const MAX_LISTED_INVALID_IDS = 1000
const NON_KEY_BSON_TYPES = ['objectId', 'object', 'binData', 'date', 'bool', 'null']

type DocumentId = bigint | string

interface RawDocument {
  _id: DocumentId
  _thor?: Stamp
  [field: string]: unknown
}

/** Placeholder stamp for a document that Thor did not write. */
const FOREIGN_STAMP: Stamp = {
  format: 0,
  revision: '',
  definition: '',
  live: false,
  writtenAt: new Date(0),
  cause: 'foreign',
  digests: [],
}

function toStamp(stored: (Stamp & Partial<Sentinel>) | undefined): Stamp {
  if (!stored?.revision) return FOREIGN_STAMP
  if (stored.counter === undefined) return stored
  // A failed rebuild writes its previous stamp back, which would move the sentinel's counter backwards.
  const { counter, ...stamp } = stored
  return stamp
}

const isEncodingError = (error: unknown) =>
  BSON.BSONError.isBSONError(error) ||
  error instanceof MongoInvalidArgumentError ||
  error instanceof RangeError

export class MongoCollection implements DocumentCollection {
  readonly #documents: MongoDbCollection<RawDocument>
  readonly #keyType: KeyType
  readonly #reader: ConsistentReader

  constructor(documents: MongoDbCollection<RawDocument>, keyType: KeyType, reader: ConsistentReader) {
    this.#reader = reader
    this.#documents = documents
    this.#keyType = keyType
  }

  async prepare(output: Output): Promise<void> {
    await createInternalIndexes(this.#documents)
    await createDeclaredIndexes(this.#documents, output)
  }

  async readStamps(keys: readonly Key[]): Promise<Map<Key, Stamp>> {
    const documents = await this.#findByKeys(keys, { projection: { _thor: 1 } })
    return new Map(documents.map(({ _id, _thor }) => [String(_id), toStamp(_thor)]))
  }

  async queryIndex(
    query: IndexRangeQuery,
    consistency: ReadConsistency = 'primary',
  ): Promise<{ key: Key; fields: FieldValues }[]> {
    const { after, limit } = query
    const options = {
      ...createRangeOptions(query, after && this.#toDocumentId(after.key)),
      limit: limit + 1,
      batchSize: limit + 1,
      raw: true,
    }
    const documents = await this.#reader.read(consistency, (readOptions) =>
      this.#documents.find<Buffer>({}, { ...options, ...readOptions }).toArray(),
    )
    const entries = documents.map(decodeDocument).map(({ _id, ...fields }) => ({ key: String(_id), fields }))
    return entries.filter(({ key }) => key !== after?.key).slice(0, limit)
  }

  async filterLiveKeys(keys: readonly Key[], consistency: ReadConsistency = 'primary'): Promise<Set<Key>> {
    const filter = { _id: { $in: keys.map((key) => this.#toDocumentId(key)) }, '_thor.live': true }
    const options = { projection: { _id: 1 }, hint: LIVE_INDEX, batchSize: keys.length + 1 }
    const documents = await this.#reader.read(consistency, (readOptions) =>
      this.#documents.find(filter, { ...options, ...readOptions }).toArray(),
    )
    return new Set(documents.map(({ _id }) => String(_id)))
  }

  async readDocuments(
    keys: readonly Key[],
    consistency: ReadConsistency = 'primary',
  ): Promise<Map<Key, StampedDocument>> {
    const documents = await this.#reader.read(consistency, (options) => this.#findByKeys(keys, options))
    return new Map(documents.map(({ _id, _thor, ...fields }) => [String(_id), { stamp: _thor, fields }]))
  }

  async writeDocuments(writes: readonly ConditionalWrite[]): Promise<Map<Key, WriteRejection>> {
    const rejections = new Map<Key, WriteRejection>()
    // The driver rejects the whole batch if it cannot encode one document.
    await bisectFailures(
      writes,
      (batch) => this.#bulkWrite(batch, rejections),
      (error) => {
        if (!isEncodingError(error)) throw error
      },
      ({ key }, error) => rejections.set(key, error as Error),
    )
    return rejections
  }

  async markOwed(keys: readonly Key[], revision: string): Promise<void> {
    if (keys.length === 0) return
    const update = {
      $set: { '_thor.revision': revision, '_thor.owed.state': 'retrying' },
      $unset: { '_thor.expiresAt': '' },
    } as const
    // `updateMany` can miss a document that is migrating between shards.
    const operations = keys.map((key) => ({
      updateOne: { filter: { _id: this.#toDocumentId(key) }, update },
    }))
    await this.#documents.bulkWrite(operations, { ordered: false })
  }

  async scanKeys({ dueBy, owed, source, cause, after, from, to, limit }: ScanQuery): Promise<Key[]> {
    const toIdBound = (key: Key | undefined) => {
      if (key === undefined) return undefined
      // A page can end at a non-integer `_id` that was inserted manually, such as 1.5.
      return this.#keyType === 'integer' && toKey('integer', key) === undefined
        ? Number(key)
        : this.#toDocumentId(key)
    }
    const filter = {
      _id: {
        $type: this.#keyType === 'integer' ? 'number' : 'string',
        $gt: toIdBound(after),
        $gte: toIdBound(from),
        $lte: toIdBound(to),
      },
      '_thor.owed.state': owed,
      '_thor.owed.source': source,
      '_thor.owed.failure.cause': cause,
    } as Filter<RawDocument>
    // One extra key replaces the sentinel.
    const options = { projection: { _id: 1 }, limit: limit + 1, batchSize: limit + 1 }
    const scanIndex = (hint: string, sort: string, range?: object) =>
      this.#documents
        .find({ ...filter, ...range }, { ...options, sort, hint })
        .map(({ _id }) => String(_id))
        .toArray()
    if (!dueBy) {
      const keys = await scanIndex(owed ? 'thor_owed' : '_id_', '_id')
      return (owed ? keys : await this.#omitSentinel(keys)).slice(0, limit)
    }
    const dueKeys = await Promise.all([
      scanIndex('thor_wake', '_thor.wakeAt', { '_thor.wakeAt': { $lte: dueBy } }),
      scanIndex('thor_valid_from', '_thor.validFrom', { '_thor.validFrom': { $gt: dueBy } }),
    ])
    return [...new Set(dueKeys.flat())].slice(0, limit)
  }

  /** `$sample` avoids a collection scan only as the first stage, so it draws extra documents for the tombstones. */
  async sampleLiveKeys(count: number): Promise<Key[]> {
    const documents = await this.#documents
      .aggregate([
        { $sample: { size: count * OVERSAMPLING_FACTOR } },
        { $match: { '_thor.live': true } },
        { $project: { _id: 1 } },
        { $limit: count },
      ])
      .toArray()
    return [...new Set(documents.flatMap(({ _id }) => toKey(this.#keyType, String(_id)) ?? []))]
  }

  async estimateLiveCount(): Promise<number> {
    const [documentCount, [sample]] = await Promise.all([
      this.#documents.estimatedDocumentCount(),
      this.#documents
        .aggregate<{ liveRatio: number }>([
          { $sample: { size: LIVE_RATIO_SAMPLE_SIZE } },
          { $group: { _id: null, liveRatio: { $avg: { $cond: ['$_thor.live', 1, 0] } } } },
        ])
        .toArray(),
    ])
    return Math.round(Number(documentCount) * (sample?.liveRatio ?? 0))
  }

  async findInvalidIds(): Promise<string[]> {
    const documents = await this.#documents
      .find(this.#createInvalidIdFilter(), { projection: { _id: 1 }, limit: MAX_LISTED_INVALID_IDS })
      .toArray()
    return documents.map(({ _id }) => BSON.EJSON.stringify(_id))
  }

  async deleteInvalidIds(scope: 'all' | 'stamped'): Promise<void> {
    const stampFilter = scope === 'stamped' && { '_thor.revision': { $exists: true } }
    await this.#documents.deleteMany({ ...this.#createInvalidIdFilter(), ...stampFilter })
  }

  async countDeadLettersByCause(): Promise<Map<string, number>> {
    const groups = await this.#documents
      .aggregate<{ _id: string; count: number }>([
        { $match: { '_thor.owed.state': 'dead' } },
        { $sortByCount: '$_thor.owed.failure.cause' },
      ])
      .toArray()
    return new Map(groups.map(({ _id, count }) => [_id, Number(count)]))
  }

  /** The sentinel's `_id` is a valid key, so it stays listed while a document with that key is live. */
  async #omitSentinel(keys: Key[]): Promise<Key[]> {
    const sentinelKey = String(SENTINEL_IDS[this.#keyType])
    if (!keys.includes(sentinelKey)) return keys
    const stamp = (await this.readStamps([sentinelKey])).get(sentinelKey)
    return stamp?.live ? keys : keys.filter((key) => key !== sentinelKey)
  }

  /** Listing the invalid types, instead of negating the valid one, lets the index scan skip valid ids. */
  #createInvalidIdFilter(): Filter<RawDocument> {
    const invalidTypes = [this.#keyType === 'integer' ? 'string' : 'number', ...NON_KEY_BSON_TYPES]
    return { _id: { $type: invalidTypes } } as unknown as Filter<RawDocument>
  }

  async #bulkWrite(writes: readonly ConditionalWrite[], rejections: Map<Key, WriteRejection>): Promise<void> {
    const operations = writes.map((write) => this.#toBulkOperation(write))
    const result = await this.#documents.bulkWrite(operations, { ordered: false }).catch((error) => {
      // A timeout is also a `MongoBulkWriteError`. Then a write absent from `writeErrors` may have failed.
      if (!(error instanceof MongoBulkWriteError)) throw error
      const writeErrors = [error.writeErrors].flat()
      const hasOnlyDocumentErrors =
        writeErrors.length > 0 && !writeErrors.some(({ code }) => SHARD_FAILURE_CODES.includes(code))
      if (!hasOnlyDocumentErrors || error.result.getWriteConcernError()) throw error
      return error.result
    })
    if (result.insertedCount + result.matchedCount === writes.length) return

    // A compare-and-set that matches no document is not an error, and the result does not identify it.
    const errorsByIndex = new Map(result.getWriteErrors().map((error) => [error.index, error]))
    const storedStamps = await this.readStamps(writes.map(({ key }) => key))
    for (const [index, { key, stamp }] of writes.entries()) {
      if (storedStamps.get(key)?.revision === stamp.revision) continue
      const error = errorsByIndex.get(index)
      const isConflict = !error || (error.code === DUPLICATE_KEY && error.errmsg?.includes('index: _id_'))
      rejections.set(key, isConflict ? 'conflict' : new Error(error.errmsg))
    }
  }

  /** Never an upsert: a partial update of a deleted document would create an incomplete one. */
  #toBulkOperation({
    key,
    expectedRevision,
    stamp,
    fields,
    isReplacement,
  }: ConditionalWrite): AnyBulkWriteOperation<RawDocument> {
    const _id = this.#toDocumentId(key)
    const content = { _thor: stamp, ...toEncodable(fields) }
    if (expectedRevision === null) return { insertOne: { document: { _id, ...content } } }
    const filter = { _id, '_thor.revision': expectedRevision || null }
    return isReplacement
      ? { replaceOne: { filter, replacement: content } }
      : { updateOne: { filter, update: { $set: content } } }
  }

  async #findByKeys(keys: readonly Key[], options: FindOptions): Promise<RawDocument[]> {
    const filter = { _id: { $in: keys.map((key) => this.#toDocumentId(key)) } }
    const cursor = this.#documents.find<Buffer>(filter, { ...options, batchSize: keys.length + 1, raw: true })
    return (await cursor.toArray()).map((bytes) => decodeDocument(bytes) as RawDocument)
  }

  #toDocumentId(key: Key): DocumentId {
    return this.#keyType === 'integer' ? BigInt(key) : key
  }
}
