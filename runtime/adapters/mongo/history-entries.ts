import { type Collection, type Db, MongoBulkWriteError, Timestamp } from 'mongodb'
import type { Key } from '../../../actors/core/key.ts'
import type { HistoryEntries, HistoryEntry } from '../../ports/history.ts'
import { toEncodable } from './encoding.ts'
import { DUPLICATE_KEY } from './error-codes.ts'
import { shardByHash } from './sharding.ts'

const NEWEST_FIRST = { key: 1, sequence: -1 } as const

/** `sequence` is an unsigned cluster time, which overflows int64 in 2038. */
type HistoryDocument = Omit<HistoryEntry, 'sequence'> & { _id: string; sequence: Timestamp }

const toHistoryEntry = ({
  format,
  key,
  sequence,
  at,
  cause,
  live,
  values,
}: HistoryDocument): HistoryEntry => ({
  format,
  key,
  sequence: sequence.toBigInt(),
  at,
  cause,
  live,
  values,
})

export class MongoHistoryEntries implements HistoryEntries {
  readonly #db: Db
  readonly #documents: Collection<HistoryDocument>

  constructor(db: Db, outputName: string) {
    this.#db = db
    this.#documents = db.collection(`${outputName}.history`)
  }

  async prepare(): Promise<void> {
    await shardByHash(this.#db, this.#documents.collectionName, 'key')
    await this.#documents.createIndex(NEWEST_FIRST, { name: 'thor_history' })
  }

  async append(entries: readonly HistoryEntry[]): Promise<void> {
    if (entries.length === 0) return
    const documents = entries.map((entry) => ({
      // `sequence` is the prefix, so that inserts append to the `_id` index.
      _id: `${entry.sequence}/${entry.key}`,
      ...entry,
      sequence: new Timestamp(entry.sequence),
      values: toEncodable(entry.values),
    }))
    await this.#documents.insertMany(documents, { ordered: false }).catch((error) => {
      const writeErrors = error instanceof MongoBulkWriteError ? [error.writeErrors].flat() : []
      const hasOnlyDuplicates =
        writeErrors.length > 0 && writeErrors.every(({ code }) => code === DUPLICATE_KEY)
      if (!hasOnlyDuplicates || error.result.getWriteConcernError()) throw error
    })
  }

  async findLatest(keys: readonly Key[], upTo: bigint): Promise<Map<Key, HistoryEntry>> {
    // This pipeline shape uses a DISTINCT_SCAN, so its cost does not depend on the length of each history.
    const pipeline = [
      { $match: { key: { $in: keys }, sequence: { $lte: new Timestamp(upTo) } } },
      { $sort: NEWEST_FIRST },
      { $group: { _id: '$key', document: { $first: '$$ROOT' } } },
    ]
    // Read majority-committed entries only: one that is rolled back must not count as a recorded change.
    const options = { batchSize: keys.length + 1, readConcern: 'majority' } as const
    const groups = await this.#documents.aggregate<{ document: HistoryDocument }>(pipeline, options).toArray()
    return new Map(groups.map(({ document }) => [document.key, toHistoryEntry(document)]))
  }

  async list(key: Key, { before, limit }: { before?: bigint; limit: number }): Promise<HistoryEntry[]> {
    const filter = { key, ...(before !== undefined && { sequence: { $lt: new Timestamp(before) } }) }
    return (
      await this.#documents.find(filter, { sort: NEWEST_FIRST, limit, batchSize: limit }).toArray()
    ).map(toHistoryEntry)
  }
}
