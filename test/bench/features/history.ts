import { Timestamp } from 'mongodb'
import { waitUntil } from '../../../deploy/local/wait-until.ts'
import { createSequentialKeys, raisePrices } from '../workload.ts'
import { FAST_POLLING, measureMs } from './timing.ts'

const OLD_ENTRIES_PER_KEY = 1000
const LONG_HISTORY_KEY_COUNT = 10

/** Gives the first keys many history entries, all within the last hour. It is idempotent. */
export async function insertOldHistory({ db, scale }) {
  const entries = db.collection('products.history')
  if (await entries.findOne({ _id: '1/1' })) return
  const { _id, ...template } = await entries.findOne({ key: '1' })
  for (const key of createSequentialKeys(LONG_HISTORY_KEY_COUNT)) {
    await entries.insertMany(
      createSequentialKeys(OLD_ENTRIES_PER_KEY * scale).map((sequenceNumber) => ({
        ...template,
        _id: `${sequenceNumber}/${key}`,
        key,
        sequence: new Timestamp(BigInt(sequenceNumber)),
      })),
    )
  }
}

/** Measures from the commit until every new price is in the history. */
export async function* measureHistory(harness) {
  const { sql, db, productCount } = harness
  async function measureRecording(keys) {
    const _id = { $in: keys.map(BigInt) }
    const liveCount = await db.collection('products').countDocuments({ _id, '_thor.live': true })
    const countEntries = () => db.collection('products.history').estimatedDocumentCount()
    const initialCount = await countEntries()
    await raisePrices(sql, keys)
    return measureMs(() =>
      waitUntil(async () => (await countEntries()) >= initialCount + liveCount, FAST_POLLING),
    )
  }
  yield ['history, of many price changes', await measureRecording(createSequentialKeys(productCount / 5))]
  await insertOldHistory(harness)
  yield [
    'history, of keys with a long past',
    await measureRecording(createSequentialKeys(LONG_HISTORY_KEY_COUNT)),
  ]
  await harness.waitUntilHistoryIdle()
}
