import type { Interruption } from '../../../ports/change-producer.ts'
import type { SqlExecutor } from '../../../ports/source-database.ts'

export const DEFAULT_SLOT_NAME = 'debezium'

/** A logical slot at one moment. Stored as JSON, with each LSN in decimal. */
export interface SlotSample {
  readonly name: string
  readonly plugin: string
  /** False while the slot is being created, and once it is invalidated. */
  readonly isUsable: boolean
  /** Identifies the connection that holds the slot. Null if there is none. */
  readonly reader: string | null
  readonly isReadByDebezium: boolean
  readonly restartLsn: string
  readonly confirmedLsn: string
  readonly walEndLsn: string
  /** Starts at zero in a new slot, and when `statisticsEpoch` changes. */
  readonly decodedBytes: number
  readonly statisticsEpoch: string
}

/** Any role may read these columns. A crash discards all statistics, which the archiver's reset time shows. */
const SLOTS_SQL = `
  select slot_name as name, plugin,
    confirmed_flush_lsn is not null and wal_status is distinct from 'lost' as "isUsable",
    active_pid || '@' || extract(epoch from pg_postmaster_start_time()) as reader,
    exists (select from pg_stat_activity
      where pid = active_pid and application_name = 'Debezium Streaming') as "isReadByDebezium",
    coalesce(restart_lsn - '0/0', 0)::text as "restartLsn",
    coalesce(confirmed_flush_lsn - '0/0', 0)::text as "confirmedLsn",
    (pg_current_wal_flush_lsn() - '0/0')::text as "walEndLsn",
    coalesce(total_bytes, 0)::float8 as "decodedBytes",
    concat(extract(epoch from stats_reset), '/', (select extract(epoch from stats_reset) from pg_stat_archiver))
      as "statisticsEpoch"
  from pg_replication_slots left join pg_stat_replication_slots using (slot_name)
  where database = current_database() order by slot_name`

export const readSlots = async (sql: SqlExecutor) => (await sql(SLOTS_SQL)) as unknown as SlotSample[]

/** Returns the names of the slots that may be the connector's, for a source that does not name one. */
export function findCandidateSlots(slots: readonly SlotSample[]): string[] {
  if (slots.some(({ name }) => name === DEFAULT_SLOT_NAME)) return [DEFAULT_SLOT_NAME]
  return slots.filter(({ isReadByDebezium }) => isReadByDebezium).map(({ name }) => name)
}

/** A slot has no identifier, so this looks for evidence that `current` is, or is not, the slot of `previous`. */
export function detectSlotInterruption(
  previous: SlotSample,
  current: SlotSample | undefined,
): Interruption | undefined {
  const slot = `the connector's slot "${previous.name}"`
  if (!current?.isUsable) return { cause: `${slot} was dropped or invalidated.`, isLoss: true }
  if (BigInt(current.walEndLsn) < BigInt(previous.walEndLsn))
    return { cause: 'the WAL ends before a position that it had reached, as after a restore.', isLoss: true }
  // A slot cannot be dropped while a connection holds it, and a new one starts at the end of the WAL.
  if (current.reader !== null && current.reader === previous.reader) return undefined
  if (BigInt(current.restartLsn) < BigInt(previous.walEndLsn)) return undefined
  const hasCounterRestarted = current.decodedBytes === 0 || current.decodedBytes < previous.decodedBytes
  return hasCounterRestarted && current.statisticsEpoch === previous.statisticsEpoch
    ? { cause: `${slot} was dropped and created again.`, isLoss: true }
    : { cause: `${slot} changed readers and advanced unobserved, so it may be a new slot.`, isLoss: false }
}
