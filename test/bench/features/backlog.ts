import pg from 'pg'
import { createSequentialKeys } from '../workload.ts'
import { runAuditJob } from './audit.ts'
import { insertOldHistory } from './history.ts'

const PIN_COUNT = 90

/** Grows every collection that a route lists or searches, then stops the host and the worker so that none shrinks. */
export async function createBacklog(harness) {
  const { sql, db, broker, productCount, scale, callApi } = harness
  const rowCount = productCount / 10
  await sql(`update product set group_no = 1 where product_no <= ${rowCount}`)
  await insertPosts(harness, rowCount)
  await broker.ensureTopic('reviews.written', 1)
  await broker.publish(
    'reviews.written',
    createSequentialKeys(rowCount).map((key) => ({ partition: 0, value: Buffer.from(`not JSON ${key}`) })),
  )
  for (const key of createSequentialKeys(PIN_COUNT * scale)) await callApi('PUT', `/ops/pins/product/${key}`)
  await harness.waitUntilHistoryIdle()
  await runAuditJob(harness, 1)
  await insertOldHistory(harness)

  await harness.restartCluster('router,api')
  const failure = { cause: 'load:title', message: 'A query failed.', retries: 8, since: new Date() }
  await db
    .collection('products')
    .updateMany({ _id: { $gt: 0, $mod: [5, 0] } }, { $set: { '_thor.owed': { state: 'dead', failure } } })
}

/** Inserts `count` questions about product 1, and `count` answers to question 1. */
async function insertPosts({ getDatabaseUrl }, count) {
  const createSeries = (first) => `generate_series(${first}, ${first + count - 1}) n`
  const client = new pg.Client(getDatabaseUrl('community'))
  await client.connect()
  await client
    .query(`
      insert into qna_question select n, '문의' from ${createSeries(1e6)};
      insert into qna_answer select n, 1 from ${createSeries(1e6 + count)};
      insert into qna_post select n, 1, '구매자', '언제 오나요?' from generate_series(1e6, ${1e6 + 2 * count - 1}) n`)
    .finally(() => client.end())
}
