import { expect } from 'vitest'
import { waitUntil } from '../wait-until.ts'

const RAW_TYPES = { promoteLongs: false }
/** Thor cannot tell a younger backup from the collection. A real backup and restore take longer. */
const MIN_BACKUP_AGE_MS = 3000

/** Copies the documents of a MongoDB collection, as `mongodump` does. */
export async function backUpCollection(collection) {
  const documents = await collection.find({}, RAW_TYPES).toArray()
  const takenAtMs = Date.now()
  await waitUntil(() => expect(Date.now() - takenAtMs).toBeGreaterThan(MIN_BACKUP_AGE_MS))
  return {
    documents,
    /** Like `mongorestore`, skips the documents that exist. */
    insert: (selected = documents) =>
      collection.insertMany(selected, { ordered: false }).catch((error) => expect(error.code).toBe(11000)),
    /** Replaces the collection with a copy that has another UUID and no indexes. */
    async restoreAtomically() {
      const copy = collection.db.collection('restored')
      await copy.insertMany(documents)
      await copy.rename(collection.collectionName, { dropTarget: true })
    },
    /** Keeps the collection, its UUID and its indexes. */
    restoreInPlace: () =>
      collection.bulkWrite(
        documents.map((replacement) => ({
          replaceOne: { filter: { _id: replacement._id }, replacement, upsert: true },
        })),
      ),
  }
}
