import pg from 'pg'
import { ThorError } from '../../../../actors/core/error.ts'
import type { SqlExecutor } from '../../../ports/source-database.ts'
import { createClientConfig } from '../connection/pool.ts'
import type { VerifyConnection } from '../connection/server-verifier.ts'
import { DUPLICATE_OBJECT, hasSqlState } from '../connection/sql-state.ts'
import { parseLsn } from './lsn.ts'

export interface SlotState {
  readonly isActive: boolean
  /** PostgreSQL has removed WAL that the slot still needed. */
  readonly isInvalidated: boolean
  /** Zero while the slot is being created. */
  readonly confirmedLsn: bigint
  readonly walEndLsn: bigint
}

/** A logical replication slot on one database. */
export class ReplicationSlot {
  readonly name: string
  readonly #url: string
  readonly #sql: SqlExecutor

  constructor(url: string, sql: SqlExecutor, name: string) {
    this.name = name
    this.#url = url
    this.#sql = sql
  }

  /** Undefined if the slot does not exist. */
  async getState(): Promise<SlotState | undefined> {
    const [row] = await this.#sql(
      `select active, wal_status = 'lost' as invalidated, coalesce(confirmed_flush_lsn, '0/0') as confirmed,
         pg_current_wal_lsn() as "walEnd", database = current_database() and plugin = 'pgoutput' as usable
       from pg_replication_slots where slot_name = $1`,
      [this.name],
    )
    if (!row) return undefined
    if (!row.usable) {
      throw new ThorError(
        'unsafe-source',
        `Replication slot "${this.name}" belongs to another database, or its plugin is not pgoutput. Set a different THOR_NAMESPACE or, if the source has moved from that database, drop the slot.`,
      )
    }
    return {
      isActive: row.active === true,
      isInvalidated: row.invalidated === true,
      confirmedLsn: parseLsn(String(row.confirmed)),
      walEndLsn: parseLsn(String(row.walEnd)),
    }
  }

  /** Creation waits for every active transaction, so it uses its own connection, with no statement timeout. */
  async create(signal: AbortSignal, verifyConnection?: VerifyConnection): Promise<void> {
    const client = new pg.Client(createClientConfig(this.#url)).on('error', () => {})
    const disconnect = () => void client.end()
    signal.addEventListener('abort', disconnect)
    try {
      await client.connect()
      await verifyConnection?.(client)
      await client.query("select pg_create_logical_replication_slot($1, 'pgoutput')", [this.name])
    } catch (error) {
      if (!hasSqlState(error, DUPLICATE_OBJECT)) throw error
    } finally {
      signal.removeEventListener('abort', disconnect)
      disconnect()
    }
  }

  async drop(): Promise<void> {
    await this.#sql(
      'select pg_drop_replication_slot(slot_name) from pg_replication_slots where slot_name = $1',
      [this.name],
    )
  }
}
