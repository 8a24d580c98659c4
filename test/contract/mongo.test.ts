import { MongoClient } from 'mongodb'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { MongoStore } from '../../runtime/adapters/mongo/store.ts'
import { servers } from '../support/cluster/servers.ts'
import { startProxy } from '../support/faults/proxy.ts'
import { itemView } from '../support/fixtures/compiled-item-view.ts'
import { createUniqueName } from './suites/helpers.ts'
import { createCollection, createWrite, describeStoreContract } from './suites/store.ts'

const namespace = createUniqueName()
let store
let client

beforeAll(() => {
  store = new MongoStore(servers.mongo, namespace)
  client = new MongoClient(servers.mongo)
})
afterAll(async () => {
  await client.db(namespace).dropDatabase()
  await Promise.all([client.close(), store.close()])
})

describeStoreContract(() => store)

describe('the MongoDB driver', () => {
  /** Returns a collection whose server stops responding after the connection was established. */
  async function createUnresponsiveCollection() {
    const proxy = await startProxy(servers.mongo)
    const proxiedStore = new MongoStore(proxy.url, namespace, 1000)
    onTestFinished(async () => {
      await proxy.close()
      await proxiedStore.close()
    })
    await expect.poll(() => proxiedStore.ping(), { timeout: 60_000 }).toBeUndefined()
    proxy.hang()
    return proxiedStore.getCollection(itemView, itemView.outputs[0])
  }

  test('a read from an unresponsive server rejects', async () => {
    await expect((await createUnresponsiveCollection()).readStamps(['1'])).rejects.toThrow(/timed out/i)
  })

  test('a write that times out rejects, although the error is a MongoBulkWriteError', async () => {
    const write = (await createUnresponsiveCollection()).writeDocuments([createWrite('1', 'a', 'b')])
    await expect(write).rejects.toMatchObject({
      name: 'MongoBulkWriteError',
      message: expect.stringContaining('timed out'),
    })
  })

  test('a duplicate key in a user-defined unique index is a document error, not a retryable conflict', async () => {
    const { name, documents } = await createCollection(store)
    await client.db(namespace).collection(name).createIndex({ name: 1 }, { unique: true })
    const rejections = await documents.writeDocuments(
      ['1', '2'].map((key) => createWrite(key, null, 'a', { name: 'same' })),
    )
    expect([...rejections]).toEqual([
      ['2', expect.objectContaining({ message: expect.stringContaining('E11000') })],
    ])
  })

  test('a compare-and-set replaces a document that Thor did not write', async () => {
    const { name, documents } = await createCollection(store)
    await client.db(namespace).collection(name).insertOne({ _id: 1, isForeign: true })
    const { revision, live } = (await documents.readStamps(['1'])).get('1')
    expect(live).toBe(false)
    expect(await documents.writeDocuments([createWrite('1', revision, 'a', { name: 'x' })])).toEqual(
      new Map(),
    )
    expect((await documents.writeDocuments([createWrite('1', revision, 'b')])).get('1')).toBe('conflict')
    expect((await documents.readDocuments(['1'])).get('1').fields).toEqual({ name: 'x' })
  })
})
