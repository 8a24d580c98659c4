import type { Collection } from 'mongodb'
import type { Key } from '../../../actors/core/key.ts'
import type { Inbox, InboxEntry } from '../../ports/store.ts'

type InboxDocument = { _id: Key } & Omit<InboxEntry, 'key'>

export class MongoInbox implements Inbox {
  readonly #entries: Collection<InboxDocument>

  constructor(entries: Collection<InboxDocument>) {
    this.#entries = entries
  }

  async storeNewest(entries: readonly InboxEntry[]): Promise<void> {
    if (entries.length === 0) return
    await this.#entries.bulkWrite(
      entries.map(({ key: _id, version, value }) => {
        // An upserted document has no `version`, and a missing field sorts below every number.
        const newest = {
          $cond: [{ $lt: ['$version', version] }, { $literal: { _id, version, value } }, '$$ROOT'],
        }
        return { updateOne: { filter: { _id }, update: [{ $replaceWith: newest }], upsert: true } }
      }),
      { ordered: false },
    )
  }

  async read(keys: readonly Key[]): Promise<InboxEntry[]> {
    const documents = await this.#entries.find({ _id: { $in: [...keys] } }).toArray()
    return documents.map(({ _id, version, value }) => ({ key: _id, version, value }))
  }
}
