// The floor, a lower bound on cost: only the batched revision read, source queries and compare-and-set.
import { MongoClient } from 'mongodb'
import { BSON_OPTIONS } from '../../../runtime/adapters/mongo/encoding.ts'
import { splitIntoChunks } from '../../../runtime/base/batching.ts'
import { serveRpc } from '../rpc.ts'
import { Meter } from './meter.ts'
import { createPlan, readAndBuild } from './read-and-build.ts'
import { settings, view } from './setup.ts'

const BATCH_SIZE = 500
const CONCURRENCY = 4

const meter = new Meter()
const mongo = new MongoClient(settings.mongoUrl, { ...BSON_OPTIONS, retryWrites: false, w: 'majority' })

async function rebuildBatch(db, plan, keys) {
  const filter = { _id: { $in: keys.map(BigInt) } }
  const revisions = await Promise.all(
    plan.outputPlans.map(async ({ output }) => {
      const cursor = db
        .collection(output.name)
        .find(filter, { projection: { '_thor.revision': 1 }, batchSize: BATCH_SIZE + 1 })
      return new Map((await cursor.toArray()).map(({ _id, _thor }) => [String(_id), _thor.revision]))
    }),
  )
  const outputs = await readAndBuild(meter, plan, keys)
  const revision = crypto.randomUUID()
  await Promise.all(
    outputs.map(async ({ output, documents }, index) => {
      const operations = documents.map(({ key, fields }) => {
        const expectedRevision = revisions[index].get(key)
        if (!expectedRevision)
          return { insertOne: { document: { _id: BigInt(key), _thor: { revision, live: true }, ...fields } } }
        const filter = { _id: BigInt(key), '_thor.revision': expectedRevision }
        return { updateOne: { filter, update: { $set: { '_thor.revision': revision, ...fields } } } }
      })
      await db.collection(output.name).bulkWrite(operations, { ordered: false })
      meter.recordWrites(documents)
    }),
  )
}

serveRpc({
  ...meter.getRpcMethods(),
  async rebuild(database, sections, keys) {
    // All workers consume this one iterator.
    const batches = splitIntoChunks(keys, BATCH_SIZE)
    const runWorker = async () => {
      for (const batch of batches) await rebuildBatch(mongo.db(database), createPlan(sections), batch)
    }
    await Promise.all(Array.from({ length: CONCURRENCY }, runWorker))
  },
  /** Drops `database`, and recreates the indexes that Thor's database has. */
  async resetDatabase(database) {
    await mongo.db(database).dropDatabase()
    for (const { name } of view.outputs) {
      const indexes = await mongo.db(settings.options.namespace).collection(name).indexes()
      await mongo.db(database).command({ createIndexes: name, indexes })
    }
  },
})
