import type { Collection, FindOptions } from 'mongodb'
import type { KeyType } from '../../../actors/core/key.ts'
import { DOCUMENT_FORMAT, type Stamp } from '../../../actors/core/stamp.ts'
import type { Sentinel } from '../../ports/sentinel.ts'

/** Valid keys, so that a direct reader sees an ordinary tombstone. They are stored: never change them. */
export const SENTINEL_IDS = {
  integer: -9_000_000_000_000_000_000n,
  uuid: '00000000-0000-0000-0000-000074686f72',
  text: '_thor.sentinel',
} as const satisfies Record<KeyType, bigint | string>

interface SentinelDocument {
  _id: bigint | string
  _thor: Stamp & Partial<Sentinel>
}

export class MongoSentinel {
  readonly #documents: Collection<SentinelDocument>
  readonly #id: bigint | string

  constructor(documents: Collection<SentinelDocument>, keyType: KeyType) {
    this.#documents = documents
    this.#id = SENTINEL_IDS[keyType]
  }

  async read(options: FindOptions): Promise<Sentinel | undefined> {
    const [document] = await this.#documents
      .find({ _id: this.#id }, { ...options, projection: { _thor: 1 } })
      .toArray()
    return document && { revision: document._thor.revision, counter: document._thor.counter }
  }

  async create(revision: string): Promise<void> {
    const stamp = { format: DOCUMENT_FORMAT, revision, definition: '', live: false, cause: 'sentinel' }
    const _thor = { ...stamp, writtenAt: new Date(), digests: [], counter: 0 }
    await this.#documents.updateOne({ _id: this.#id }, { $setOnInsert: { _thor } }, { upsert: true })
  }

  async update(from: Sentinel, { revision, counter }: Sentinel): Promise<boolean> {
    const { matchedCount } = await this.#documents.updateOne(
      { _id: this.#id, '_thor.revision': from.revision, '_thor.counter': from.counter ?? null },
      { $set: { '_thor.revision': revision, '_thor.counter': counter }, $unset: { '_thor.expiresAt': '' } },
    )
    return matchedCount > 0
  }
}
