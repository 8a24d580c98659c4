import { expect, onTestFinished, test } from 'vitest'
import { postgres, view } from '../../actors/index.ts'
import { testViews } from '../../api/testing/index.ts'

const STARTS_AT = new Date('2031-05-01T00:00:00Z')

const offer = view('offer', { version: 1 })
  .root('core', postgres('main'), {
    load: (db, keys) =>
      db.selectFrom('offer').where('id', 'in', keys).select(['id as key', 'starts_at', 'percent']),
    dirty: (on) => [on('offer').key('id')],
  })
  .derive('discount', ['core'], ({ core }, clock) => {
    if (core.percent < 0) throw new Error('The discount is negative.')
    return clock.reached(core.starts_at) ? core.percent : 0
  })
  .output('offers', { fields: ['discount'] })

test('documents follow the test clock back to the millisecond, and a failing one is not due for ever', async () => {
  const sql = `create table offer (id int primary key, starts_at timestamptz, percent int);
    insert into offer values (1, '${STARTS_AT.toISOString()}', 10)`
  const thor = await testViews({ views: [offer], sql, now: STARTS_AT })
  onTestFinished(thor.close)
  expect(await thor.document('offers', 1)).toEqual({ discount: 10 })
  await thor.advanceClock(-1)
  expect(await thor.document('offers', 1)).toEqual({ discount: 0 })
  await thor.advanceClock(1)
  expect(await thor.document('offers', 1)).toEqual({ discount: 10 })

  await thor.sql('update offer set percent = -1')
  await expect(thor.settled()).rejects.toMatchObject({ code: 'owed' })
  await thor.advanceClock(-1)
  await expect(thor.settled()).rejects.toMatchObject({ code: 'owed' })
})
