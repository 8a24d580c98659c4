import { type Db, MongoServerError } from 'mongodb'
import { NAMESPACE_EXISTS } from './error-codes.ts'

/** Creates a view of the output without tombstones or `_thor`, for services that query MongoDB directly. */
export async function createLiveView(db: Db, outputName: string): Promise<void> {
  const pipeline = [{ $match: { '_thor.live': true } }, { $unset: '_thor' }]
  await db.createCollection(`${outputName}.live`, { viewOn: outputName, pipeline }).catch((error) => {
    if (!(error instanceof MongoServerError && error.code === NAMESPACE_EXISTS)) throw error
  })
}
