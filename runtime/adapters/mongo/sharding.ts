import type { Db } from 'mongodb'
import { ThorError } from '../../../actors/core/error.ts'

/**
 * Shards a collection by the hash of `field`, if connected to `mongos`. Uniqueness is enforced per shard, so
 * with any other shard key two writers could both insert the same key.
 */
export async function shardByHash(db: Db, collectionName: string, field: string): Promise<void> {
  const admin = db.client.db('admin')
  if ((await admin.command({ hello: 1 })).msg !== 'isdbgrid') return
  const namespace = `${db.databaseName}.${collectionName}`
  const metadata = await db.client
    .db('config')
    .collection<{ _id: string; key: object; unsplittable?: boolean }>('collections')
    .findOne({ _id: namespace })
  if (metadata && !metadata.unsplittable) {
    const shardKeyFields = Object.keys(metadata.key).join(', ')
    if (shardKeyFields === field) return
    throw new ThorError(
      'unsafe-store',
      `${namespace} is sharded by ${shardKeyFields}; expected ${field}, because another shard key allows duplicates. Reshard it by { ${field}: "hashed" }.`,
    )
  }
  // A non-empty collection must have the index before it is sharded.
  await db.collection(collectionName).createIndex({ [field]: 'hashed' })
  await admin.command({ shardCollection: namespace, key: { [field]: 'hashed' } })
}
