import type { Collection, Document } from 'mongodb'
import type { RecordCollection } from '../../ports/record-collections.ts'

type RecordDocument = { _id: string } & Document

const toFilter = ({ id, ...fields }: { id?: string }) => ({ _id: id, ...fields })

export class MongoRecordCollection<T extends { readonly id: string }> implements RecordCollection<T> {
  readonly #documents: Collection<RecordDocument>

  constructor(documents: Collection<RecordDocument>) {
    this.#documents = documents
  }

  async find(where: Partial<T> = {}, limit?: number): Promise<T[]> {
    const documents = await this.#documents.find(toFilter(where), { sort: '_id', limit }).toArray()
    return documents.map(({ _id, ...fields }) => ({ id: _id, ...fields }) as T)
  }

  async upsert(records: readonly { id: string; set: Partial<T>; initial?: Partial<T> }[]): Promise<void> {
    if (records.length === 0) return
    await this.#documents.bulkWrite(
      records.map(({ id, set, initial = {} }) => {
        // MongoDB rejects an update that has the same field in `$set` and `$setOnInsert`.
        const initialFields = Object.entries(initial).filter(([name]) => set[name as keyof T] === undefined)
        const update = { $set: set, $setOnInsert: Object.fromEntries(initialFields) }
        return { updateOne: { filter: { _id: id }, update, upsert: true } }
      }),
      { ordered: false },
    )
  }

  async update(where: Partial<T> & { id: string }, set: Partial<T>): Promise<boolean> {
    return (await this.#documents.updateOne(toFilter(where), { $set: set })).matchedCount > 0
  }

  async remove(conditions: readonly (Partial<T> & { id: string })[]): Promise<number> {
    if (conditions.length === 0) return 0
    const operations = conditions.map((condition) => ({ deleteOne: { filter: toFilter(condition) } }))
    return (await this.#documents.bulkWrite(operations, { ordered: false })).deletedCount
  }
}
