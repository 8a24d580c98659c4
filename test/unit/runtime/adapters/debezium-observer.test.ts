import { expect, test } from 'vitest'
import { DebeziumObserver } from '../../../../runtime/adapters/postgres/debezium/debezium-observer.ts'

const SLOT = {
  name: 'debezium',
  plugin: 'decoderbufs',
  isUsable: true,
  reader: 'first',
  isReadByDebezium: true,
  restartLsn: '50',
  confirmedLsn: '90',
  walEndLsn: '100',
  decodedBytes: 1000,
  statisticsEpoch: 'first',
}
const ADVANCED = { reader: 'second', restartLsn: '150', confirmedLsn: '190', walEndLsn: '200' }

/** Observes each list of slots in turn, and returns the last observation. A slot is given as its difference from `SLOT`. */
async function observe(names, ...slotLists) {
  let observation
  for (const slots of slotLists) {
    const sql = async (text) =>
      text.includes('pg_replication_slots') ? slots.map((slot) => ({ ...SLOT, ...slot })) : []
    observation = await new DebeziumObserver(sql, names).observe(observation?.checkpoint, [])
  }
  return observation
}

test.each([
  ['advances under one reader', { ...ADVANCED, reader: 'first' }, undefined],
  [
    'gets another reader, and retains earlier WAL',
    { ...ADVANCED, restartLsn: '99', decodedBytes: 0 },
    undefined,
  ],
  ['is invalidated', { isUsable: false }, true],
  ['is on a server that was restored', { walEndLsn: '99' }, true],
  ['advances and has decoded less', { ...ADVANCED, decodedBytes: 10 }, true],
  ['advances and has decoded more', { ...ADVANCED, decodedBytes: 2000 }, false],
  [
    'advances after a reset of the statistics',
    { ...ADVANCED, decodedBytes: 0, statisticsEpoch: 'second' },
    false,
  ],
])('a slot that %s', async (_, slot, isLoss) => {
  expect((await observe({}, [{}], [slot])).interruption?.isLoss).toBe(isLoss)
})

test('a slot that first streams after the first observation needs a sweep, and is no loss', async () => {
  expect((await observe({}, [{}])).interruption).toBeUndefined()
  expect(await observe({}, [], [{}])).toMatchObject({ interruption: { isLoss: false }, outage: undefined })
})

test("another connector's slot is not adopted in place of a dropped one", async () => {
  expect(await observe({}, [{ name: 'shop' }], [{ name: 'other' }])).toMatchObject({
    outage: expect.stringContaining('"shop" is missing'),
    log: { hasReader: false },
  })
})

test('several candidates are reported until the option names one', async () => {
  const slots = [{ name: 'other' }, { name: 'shop' }]
  expect(await observe({}, slots)).toMatchObject({
    outage: expect.stringContaining('other, shop'),
    log: undefined,
  })
  expect((await observe({ slot: 'shop' }, slots)).outage).toBeUndefined()
})

test('an omission is a gap once it is fixed, and not when a router that watches other tables polls', async () => {
  async function observeTable(checkpoint, table, listing) {
    const tables = [{ index: 0, name: table, listing }]
    const sql = async (text) =>
      text.includes('pg_publication') ? [{ name: 'shop', omittedOperations: [], tables }] : []
    const captured = [{ watchedTable: table, topics: [], columns: [{ name: 'id' }] }]
    return new DebeziumObserver(sql, { slot: false }).observe(checkpoint, captured)
  }
  const omitted = await observeTable(undefined, 'stock', null)
  expect(omitted.omissions[0]).toBe('The publication "shop" omits the table stock.')
  const other = await observeTable(omitted.checkpoint, 'item', {})
  expect(other.interruption).toBeUndefined()
  expect((await observeTable(other.checkpoint, 'stock', {})).interruption.isLoss).toBe(true)
})
