// The baseline, a per-message consumer: each signal costs one source read and one update per affected document.
import { Kafka, logLevel } from 'kafkajs'
import { MongoClient } from 'mongodb'
import { BSON_OPTIONS } from '../../../runtime/adapters/mongo/encoding.ts'
import { AsyncCondition } from '../../../runtime/base/async-condition.ts'
import { serveRpc } from '../rpc.ts'
import { Meter } from './meter.ts'
import { createPlan, readAndBuild } from './read-and-build.ts'
import { settings } from './setup.ts'

const meter = new Meter()
const kafka = new Kafka({ brokers: [...settings.kafka.brokers], logLevel: logLevel.NOTHING })
const mongo = new MongoClient(settings.mongoUrl, { ...BSON_OPTIONS, retryWrites: false, w: 'majority' })
const db = mongo.db(settings.options.namespace)

async function rebuildKey(key, sections) {
  const outputs = await readAndBuild(meter, createPlan(sections), [key])
  await Promise.all(
    outputs.map(async ({ output, documents }) => {
      await db.collection(output.name).updateOne({ _id: BigInt(key) }, { $set: documents[0].fields })
      meter.recordWrites(documents)
    }),
  )
}

let consumer
let abortController
let completedCount = 0
let inFlightCount = 0
const taskCompleted = new AsyncCondition()

serveRpc({
  ...meter.getRpcMethods(),
  getCompletedCount: () => completedCount,

  async start({ topic, concurrency, fromBeginning }) {
    // Per-key ordering is this design's only protection against stale writes.
    const lastTaskByKey = new Map()
    const enqueue = (key, sections) => {
      inFlightCount++
      const task = (lastTaskByKey.get(key) ?? Promise.resolve())
        .then(() => rebuildKey(key, sections))
        .then(() => {
          if (lastTaskByKey.get(key) === task) lastTaskByKey.delete(key)
          inFlightCount--
          completedCount++
          taskCompleted.notifyAll()
        })
      lastTaskByKey.set(key, task)
    }
    completedCount = 0
    abortController = new AbortController()
    consumer = kafka.consumer({ groupId: `baseline-${crypto.randomUUID()}`, maxWaitTimeInMs: 250 })
    await consumer.connect()
    await consumer.subscribe({ topic, fromBeginning })
    await consumer.run({
      async eachBatch({ batch }) {
        for (const message of batch.messages) {
          const { keys, sections } = JSON.parse(message.value)
          await taskCompleted.waitUntil(() => inFlightCount < concurrency, abortController.signal)
          if (abortController.signal.aborted) return
          for (const key of keys) enqueue(key, sections)
        }
      },
    })
  },

  async stop() {
    abortController.abort()
    await taskCompleted.waitUntil(() => inFlightCount === 0, new AbortController().signal)
    await consumer.disconnect()
  },
})
