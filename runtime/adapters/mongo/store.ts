import { type Db, MongoClient } from 'mongodb'
import type { Output } from '../../../actors/view/output.ts'
import type { View } from '../../../actors/view/view.ts'
import type { History } from '../../ports/history.ts'
import { createRecordCollections, type RecordCollections } from '../../ports/record-collections.ts'
import type { CollectionLocation, ReadConsistency, Sentinel } from '../../ports/sentinel.ts'
import type { Store } from '../../ports/store.ts'
import { MongoChangeLog } from './change-log.ts'
import { MongoCollection } from './collection.ts'
import { ConsistentReader, trackSecondaries } from './consistent-reader.ts'
import { BSON_OPTIONS } from './encoding.ts'
import { MongoHistoryEntries } from './history-entries.ts'
import { MongoInbox } from './inbox.ts'
import { createLiveView } from './live-view.ts'
import { MongoRecordCollection } from './record-collection.ts'
import { MongoSentinel } from './sentinel.ts'
import { shardByHash } from './sharding.ts'

const URL_WITH_DATABASE = /^mongodb(\+srv)?:\/\/[^/]+\/[^?]/

export class MongoStore implements Store {
  readonly records: RecordCollections
  readonly #client: MongoClient
  readonly #db: Db
  readonly #collections = new Map<Output, MongoCollection>()
  /** By collection name. */
  readonly #readers = new Map<string, ConsistentReader>()
  readonly #attachedDatabases = new Map<string | undefined, Db>()

  /** Uses the database in `url`, or `namespace` as the database name if `url` has none. */
  constructor(url: string, namespace: string, timeoutMs = 30_000) {
    this.#client = new MongoClient(url, {
      ...BSON_OPTIONS,
      appName: 'thor',
      // The driver has no timeouts by default, and `timeoutMS` has no effect here.
      socketTimeoutMS: timeoutMs,
      waitQueueTimeoutMS: timeoutMs,
      connectTimeoutMS: 5000,
      serverSelectionTimeoutMS: 5000,
      // The rebuild protocol already retries after an unknown outcome, and retryable writes are slower.
      retryWrites: false,
    })
    trackSecondaries(this.#client)
    this.#db = this.#client.db(URL_WITH_DATABASE.test(url) ? undefined : namespace, {
      writeConcern: { w: 'majority' },
      readPreference: 'primary',
    })
    this.records = createRecordCollections(
      (name, storeName) =>
        new MongoRecordCollection(this.#getDatabase(storeName).collection(`_thor.${name}`)),
    )
  }

  /**
   * Routes the collections configured with store `name` to the database of `store`. Call it before any other
   * method.
   */
  attach(name: string, store: MongoStore): void {
    this.#attachedDatabases.set(name, store.#db)
  }

  async ping(): Promise<void> {
    await this.#db.command({ ping: 1 })
  }

  async prepare(views: readonly View[]): Promise<void> {
    await Promise.all([
      ...views.flatMap((view) => view.outputs.map((output) => this.#prepareOutput(view, output))),
      this.#db
        .collection('_thor.sweeps')
        .createIndexes([{ key: { job: 1, _id: 1 } }, { key: { lane: 1, view: 1, _id: 1 } }]),
    ])
  }

  getCollection(view: View, output: Output): MongoCollection {
    return this.#collections.getOrInsertComputed(
      output,
      () =>
        new MongoCollection(
          this.#getDatabase(output.store).collection(output.name),
          view.keyType,
          this.#getReader(output),
        ),
    )
  }

  getHistory(_: View, { name, store, history }: Output): History {
    return {
      log: new MongoChangeLog(this.#getDatabase(store).collection(name), history?.fields ?? []),
      entries: new MongoHistoryEntries(this.#getDatabase(history?.store), name),
    }
  }

  getInbox(name: string): MongoInbox {
    return new MongoInbox(this.#db.collection(`_thor.${name}`))
  }

  confirmPrimary(output: Output): Promise<boolean> {
    return this.#getReader(output).confirmPrimary()
  }

  readSentinel(collection: CollectionLocation, consistency: ReadConsistency): Promise<Sentinel | undefined> {
    return this.#getReader(collection).read(consistency, (options) =>
      this.#getSentinel(collection).read(options),
    )
  }

  createSentinel(collection: CollectionLocation, revision: string): Promise<void> {
    return this.#getSentinel(collection).create(revision)
  }

  updateSentinel(collection: CollectionLocation, from: Sentinel, to: Sentinel): Promise<boolean> {
    return this.#getSentinel(collection).update(from, to)
  }

  close(): Promise<void> {
    return this.#client.close()
  }

  async #prepareOutput(view: View, output: Output): Promise<void> {
    const db = this.#getDatabase(output.store)
    await shardByHash(db, output.name, '_id')
    await Promise.all([this.getCollection(view, output).prepare(output), createLiveView(db, output.name)])
  }

  #getSentinel({ name, store, keyType }: CollectionLocation): MongoSentinel {
    return new MongoSentinel(this.#getDatabase(store).collection(name), keyType)
  }

  #getReader({ name, store }: Pick<CollectionLocation, 'name' | 'store'>): ConsistentReader {
    return this.#readers.getOrInsertComputed(
      name,
      () => new ConsistentReader(this.#getDatabase(store).collection(name)),
    )
  }

  #getDatabase(store: string | undefined): Db {
    return this.#attachedDatabases.get(store) ?? this.#db
  }
}
