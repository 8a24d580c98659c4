import { readdirSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { Queue } from 'bullmq'
import { Redis } from 'ioredis'
import { BSON } from 'mongodb'
import { KafkaBroker } from '../../runtime/adapters/kafka/broker.ts'
import { parseClusterSettings } from '../../runtime/process/settings.ts'

export const SAMPLES_DIRECTORY = join(import.meta.dirname, 'samples')
/** Oldest first. */
export const SAMPLE_FILES = readdirSync(SAMPLES_DIRECTORY).sort(
  (a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10),
)

const QUEUE_NAMES = ['highway', 'retry', 'fanout', 'backfill']
const TOPIC_SUFFIXES = ['signals', 'dead-letters']
/** MongoDB's system collections, and the membership records of processes that no longer exist. */
const EXCLUDED_COLLECTIONS = /^system\.|^_thor\.members$/
const TIMESTAMP_PATTERN = /\b\d{13}\b/g

async function withQueue(cluster, name, callback) {
  const connection = new Redis(cluster.variables.THOR_REDIS_URL)
  const queue = new Queue(name, { connection, prefix: cluster.namespace })
  try {
    return await callback(queue)
  } finally {
    await queue.close()
    connection.disconnect()
  }
}

/** Dumps the MongoDB collections with their BSON types, the last message of each topic, and the waiting jobs. */
export async function dumpSample(cluster, broker) {
  const sample = {
    atMs: Date.now(),
    definition: cluster.views[0].definitionId,
    collections: {},
    topics: {},
    queues: {},
  }
  const collections = await cluster.db.listCollections({ type: 'collection' }).toArray()
  for (const name of collections.map(({ name }) => name).sort()) {
    if (EXCLUDED_COLLECTIONS.test(name)) continue
    const documents = await cluster.db.collection(name).find({}, { promoteValues: false }).toArray()
    sample.collections[name] = BSON.EJSON.serialize(documents, { relaxed: false })
  }
  for (const name of TOPIC_SUFFIXES) {
    const topic = `${cluster.namespace}.${name}`
    const [{ high }] = await broker.getOffsets(topic, topic)
    const lastMessages = (await broker.peek(topic, new Map([[0, high - 1]]), 1)).get(0)
    sample.topics[name] = lastMessages.map(({ value, headers }) => ({ value: String(value), headers }))
  }
  for (const name of QUEUE_NAMES) {
    const jobs = await withQueue(cluster, name, (queue) =>
      queue.getJobs(['waiting', 'prioritized', 'delayed']),
    )
    sample.queues[name] = jobs.map(({ data, opts }) => ({ data, opts }))
  }
  return sample
}

/**
 * Reads a sample with its timestamps shifted to the present, so that its tombstone has not expired.
 * `definition`, if given, replaces the captured one, so that the view needs no full sweep.
 */
export async function readSample(fileName, { definition = undefined } = {}) {
  const text = await readFile(join(SAMPLES_DIRECTORY, fileName), 'utf8')
  const captured = JSON.parse(text)
  const ageMs = Date.now() - captured.atMs
  const shiftedText = text.replace(TIMESTAMP_PATTERN, (timestamp) => String(Number(timestamp) + ageMs))
  return JSON.parse(definition ? shiftedText.replaceAll(captured.definition, definition) : shiftedText)
}

export async function restoreSample(cluster, { collections, topics, queues }) {
  for (const [name, documents] of Object.entries(collections)) {
    if (documents.length > 0)
      await cluster.db.collection(name).insertMany(BSON.EJSON.deserialize(documents, { relaxed: false }))
  }
  const broker = new KafkaBroker(parseClusterSettings(cluster.variables).kafka)
  try {
    for (const [name, messages] of Object.entries(topics)) {
      const topic = `${cluster.namespace}.${name}`
      await broker.ensureTopic(topic, 1)
      await broker.publish(
        topic,
        messages.map(({ value, headers }) => ({ partition: 0, value: Buffer.from(value), headers })),
      )
    }
  } finally {
    await broker.close()
  }
  for (const [name, jobs] of Object.entries(queues))
    await withQueue(cluster, name, (queue) => queue.addBulk(jobs.map((job) => ({ name, ...job }))))
}
