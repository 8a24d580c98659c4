import pg from 'pg'
import { expect } from 'vitest'
import { waitUntil } from '../wait-until.ts'

/** Returns functions that observe the replication slot named `slot` through `sql`. */
export function createSlotMonitor(sql, slot) {
  const getWalEndLsn = async () => (await sql('select pg_current_wal_lsn() as lsn'))[0].lsn
  const hasSlotPassed = async (lsn) => {
    const query = 'select confirmed_flush_lsn >= $2 as passed from pg_replication_slots where slot_name = $1'
    return (await sql(query, [slot, lsn]))[0]?.passed
  }
  return {
    slot,
    getWalEndLsn,
    hasSlotPassed,
    /** Waits until the router has published every change committed so far. */
    async waitUntilRouted() {
      const lsn = await getWalEndLsn()
      await waitUntil(async () => expect(await hasSlotPassed(lsn)).toBe(true))
    },
    /** Waits until no process holds the slot. */
    waitUntilSlotInactive: () =>
      waitUntil(async () => {
        const activeSlots = await sql('select from pg_replication_slots where slot_name = $1 and active', [
          slot,
        ])
        expect(activeSlots).toEqual([])
      }),
  }
}

/** Waits until the replication connection has sent at least three more status updates. */
export async function waitForKeepalives(sql, applicationName) {
  const replyTimes = new Set()
  await waitUntil(async () => {
    const [row] = await sql('select reply_time::text from pg_stat_replication where application_name = $1', [
      applicationName,
    ])
    expect(replyTimes.add(row.reply_time).size).toBeGreaterThan(3)
  })
}

/** Opens a dedicated connection, for a long-running transaction. */
export async function connectPostgres(url) {
  const client = new pg.Client(url).on('error', () => {})
  await client.connect()
  return client
}
