import { setTimeout as sleep } from 'node:timers/promises'
import { waitUntil } from '../../../deploy/local/wait-until.ts'
import { FAST_POLLING } from './timing.ts'

const PROMOTION_NO = 1_000_000

/** Measures from the start of a promotion on a tenth of the products until the last card shows it. */
export async function* measureWakeUps(harness) {
  const { sql, db, productCount } = harness
  const count = productCount / 10
  const startsAt = new Date(Date.now() + 3000 + count / 2)
  await sql(`insert into promotion values (${PROMOTION_NO}, '타임 세일', 90, $1)`, [startsAt.toISOString()])
  await sql(`insert into product_promotion select generate_series(1, ${count}), ${PROMOTION_NO}`)
  await harness.waitUntilIdle()

  const findDueDocument = (output) => db.collection(output).findOne({ '_thor.wakeAt': { $lte: startsAt } })
  if (Date.now() > startsAt || !(await findDueDocument('products')))
    throw new Error(`The wake-ups were not stored before their due time, ${startsAt.toISOString()}.`)
  await sleep(startsAt - Date.now())
  await waitUntil(
    async () => !(await findDueDocument('products')) && !(await findDueDocument('product_index')),
    FAST_POLLING,
  )
  yield ['wake-ups, all due at once', Date.now() - startsAt]
  await harness.waitUntilHistoryIdle()
}
