import { afterAll, beforeAll, expect, test } from 'vitest'
import { z } from 'zod'
import { inbox, postgres, topic, view } from '../../actors/index.ts'
import { testViews } from '../../api/testing/index.ts'

const main = postgres('main')
const queues = inbox(topic('queues', z.object({ show: z.number(), at: z.number() })), {
  key: ({ show }) => show,
  version: ({ at }) => at,
})
const NOW = new Date('2031-05-01T00:00:00Z')
const HOUR_MS = 3_600_000

const sql = `
  create table hall (id int primary key, name text);
  create table show (id int primary key, hall_id int, title text, opens_at timestamptz default now(), ends_at timestamptz);
  create table score (show_id int primary key, points int);
  insert into hall values (1, 'Main');
  insert into show (id, hall_id, title) select n, 1, 'Show ' || n from generate_series(1, 300) as n;
  select set_config('search_path', '', false)`

const show = view('show', { version: 1 })
  .root('core', main, {
    load: (db, keys) =>
      db
        .selectFrom('show')
        .innerJoin('hall', 'hall.id', 'hall_id')
        .where('show.id', 'in', keys)
        .select(['show.id as key', 'title', 'opens_at', 'ends_at', 'hall.name as hall']),
    dirty: (on) => [
      on('show').key('id'),
      on('hall', ['name']).via('id', (db, halls) =>
        db.selectFrom('show').where('hall_id', 'in', halls).select('id as key'),
      ),
    ],
  })
  .one('score', main, {
    load: (db, keys) =>
      db.selectFrom('score').where('show_id', 'in', keys).select(['show_id as key', 'points']),
    dirty: () => [],
    refresh: '0 3 1 1 *',
  })
  .one('queue', queues)
  .liveWhen(['core'], ({ core }, clock) => clock.within(core.opens_at, core.ends_at))
  .derive('label', ['core'], ({ core }) => `${core.title.trim()} at ${core.hall}`)
  .output('shows', { fields: ['label', 'score', 'queue'] })

let thor
beforeAll(async () => {
  thor = await testViews({ views: [show], sql, now: NOW })
})
afterAll(() => thor?.close())

const getLabel = async (key) => (await thor.document('shows', key))?.label

test('every change is stored as soon as the kit has settled', async () => {
  expect(await getLabel(300)).toBe('Show 300 at Main')
  for (let round = 0; round < 10; round++) {
    await thor.sql('update show set title = $1 where id = 1', [`Take ${round}`])
    expect(await getLabel(1)).toBe(`Take ${round} at Main`)
    await thor.script(`update hall set name = 'Hall ${round}'`)
    expect(await getLabel(300)).toBe(`Show 300 at Hall ${round}`)
    await thor.script("update hall set name = 'Main'")
  }
})

test('the clock is frozen, and advancing it fires wake-ups to the millisecond', async () => {
  await thor.sql("update show set ends_at = now() + interval '1 hour' where id = 2")
  await thor.advanceClock(HOUR_MS - 1)
  expect(await getLabel(2)).toBe('Show 2 at Main')
  await thor.advanceClock(1)
  expect(await thor.document('shows', 2)).toBeNull()
})

test('a scheduled section is read again on request', async () => {
  await thor.sql('insert into score values (3, 9)')
  expect((await thor.document('shows', 3)).score).toBeNull()
  await thor.refresh('show', 'score')
  expect((await thor.document('shows', 3)).score).toEqual({ points: 9 })
})

test('a published message settles, and one that does not match the schema is rejected', async () => {
  for (let at = 1; at <= 5; at++) {
    await thor.publish('queues', { show: 5, at })
    expect((await thor.document('shows', 5)).queue).toEqual({ show: 5, at })
  }
  await expect(thor.publish('queues', { show: 'five' })).rejects.toThrow(/does not match the schema/)
})

test("an error in the view's code rejects with its cause, until the row is fixed", async () => {
  await thor.sql('update show set title = null where id = 4')
  await expect(thor.settled()).rejects.toThrow(/show 4 failed at compute:label/)
  await thor.sql("update show set title = 'Back' where id = 4")
  expect(await getLabel(4)).toBe('Back at Main')
})

test('a truncate settles too', async () => {
  await thor.sql('truncate show')
  expect(await thor.document('shows', 300)).toBeNull()
})
