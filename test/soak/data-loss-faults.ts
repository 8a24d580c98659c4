import assert from 'node:assert/strict'
import { Redis } from 'ioredis'
import { DEFAULT_OPTIONS } from '../../runtime/base/options.ts'
import { type Fault, NO_DURATION } from './fault.ts'
import { fetchJson } from './harness.ts'
import { CORRUPTED_KEY, PROBE_KEYS } from './keys.ts'
import { RECOVERY_TIMEOUT_MS, retryUntilSuccess } from './retry-until-success.ts'

const BACKUP_COLLECTION = 'soak_backup'
/** The background audit's pass lists each key once for the source and once for each output. */
const AUDITED_LIST_COUNT = 4

/** Faults that destroy what Thor has stored in MongoDB or Redis. */
export function createDataLossFaults({ servers, db, processes, products }): Fault[] {
  const [api, worker] = ['api', 'worker'].map((name) => processes.find(({ role }) => role === name))
  return [
    createCollectionFault('Empty', 'products', () => emptyCollection(db, 'products', worker)),
    createCollectionFault('Drop', 'product_stats', () => db.collection('product_stats').drop()),
    // Replacing the collection also ends the change stream that its history follows.
    createCollectionFault('Restore', 'products', () => restoreCollection(db, 'products'), [
      { alarm: 'history-gap', stream: 'history:products' },
    ]),
    createCorruptionFault(db.collection('products'), products),
    createFlushFault(servers.redis, api, worker),
  ]
}

const copyCollection = (db, from, to) =>
  db
    .collection(from)
    .aggregate([{ $out: to }])
    .toArray()

/** The scan of `deleteMany` also reaches new documents, so on a slow machine it would chase a reload for minutes. */
async function emptyCollection(db, output, worker): Promise<void> {
  process.kill(worker.pid, 'SIGSTOP')
  await db
    .collection(output)
    .deleteMany()
    .finally(() => process.kill(worker.pid, 'SIGCONT'))
}

async function restoreCollection(db, output): Promise<void> {
  await copyCollection(db, output, BACKUP_COLLECTION)
  await waitUntilBackupIsOutdated(db, output)
  await copyCollection(db, BACKUP_COLLECTION, output)
}

/** Thor detects a restore only if the checkpoint of the collection's sentinel has passed the backup. */
async function waitUntilBackupIsOutdated(db, output): Promise<void> {
  const readCounter = async () =>
    Number((await db.collection('_thor.marks').findOne({ stream: `collection:${output}` })).position)
  // The checkpoint is written after the sentinel, so it may be one behind.
  const backupCounter = (await readCounter()) + 1
  await retryUntilSuccess(async () =>
    assert((await readCounter()) > backupCounter, `The sentinel of "${output}" is not advancing.`),
  )
}

const createCollectionFault = (verb, output, destroy, otherAlarms = []): Fault => ({
  name: `${verb} the collection \`${output}\``,
  durationRangeMs: NO_DURATION,
  expectedAlarms: [{ alarm: 'lost-changes', stream: `collection:${output}` }, ...otherAlarms],
  startsSweep: true,
  async inject() {
    await destroy()
    return () => {}
  },
})

const createCorruptionFault = (collection, productCount): Fault => ({
  name: 'Corrupt a document',
  durationRangeMs: NO_DURATION,
  expectedAlarms: [{ alarm: 'drift', view: 'product', keys: [CORRUPTED_KEY] }],
  async inject() {
    const filter = { _id: BigInt(CORRUPTED_KEY) }
    const { name } = await collection.findOneAndUpdate(filter, { $set: { name: 'corrupted' } })
    const passMs = (1000 * AUDITED_LIST_COUNT * productCount) / DEFAULT_OPTIONS.auditRate
    return () =>
      retryUntilSuccess(
        async () => assert.equal((await collection.findOne(filter)).name, name),
        passMs + RECOVERY_TIMEOUT_MS,
      )
  },
})

const createFlushFault = (redis, api, worker): Fault => ({
  name: 'Flush Redis with Highway requests pending',
  durationRangeMs: NO_DURATION,
  async inject() {
    process.kill(worker.pid, 'SIGSTOP')
    const jobs = await Promise.all(
      PROBE_KEYS.map((key) => fetchJson(api, '/ops/highway', { view: 'product', keys: [key] })),
    )
    const client = new Redis(redis.url)
    await client.flushall().finally(() => client.disconnect())
    return async () => {
      process.kill(worker.pid, 'SIGCONT')
      for (const { id } of jobs) {
        await retryUntilSuccess(async () => {
          const { state } = await fetchJson(api, `/ops/highway/${id}`)
          assert.equal(state, 'done', `Highway job ${id} has state "${state}"; expected "done".`)
        })
      }
    }
  },
})
