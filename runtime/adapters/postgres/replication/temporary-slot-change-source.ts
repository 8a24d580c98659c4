import type { Environment } from '../../../base/environment.ts'
import type { ChangeStream, StreamOptions, TransientChangeSource } from '../../../ports/change-source.ts'
import type { SqlExecutor, TransactionToken } from '../../../ports/source-database.ts'
import { describeTransactions } from '../transactions.ts'
import { parseLsn } from './lsn.ts'
import type { Publication } from './publication.ts'
import { WalStream } from './wal-stream.ts'

const CHECK_INTERVAL_MS = 1000

interface Dependencies {
  readonly env: Environment
  readonly url: string
  readonly sql: SqlExecutor
  readonly publication: Publication
}

/**
 * Streams a source's changes from a temporary slot, which PostgreSQL drops however its connection ends.
 * It reads the publication of `thor start` and never alters it.
 */
export class TemporarySlotChangeSource implements TransientChangeSource {
  readonly kind = 'transient'
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  prepare(): Promise<void> {
    return this.#dependencies.publication.assertComplete()
  }

  async open(options: StreamOptions): Promise<ChangeStream> {
    const { env, url, sql, publication } = this.#dependencies
    await this.prepare()
    const [row] = await sql('select pg_current_wal_lsn() as lsn')
    let deliveredLsn = parseLsn(String(row?.lsn))
    const wal = new WalStream({
      url,
      slot: `thor_dev_${env.generateId().replace(/\W/g, '_')}`,
      publication: publication.name,
      confirmedLsn: deliveredLsn,
      isTemporary: true,
    })
    const closed = new AbortController()
    // Close at once: this connection may have become a synchronous standby, which blocks commits.
    const checking = this.#checkPeriodically(closed.signal).catch((error) => wal.close(error))
    const close = async (reason?: unknown) => {
      closed.abort()
      await wal.close(reason)
      await checking
    }
    try {
      await wal.open(options.signal)
    } catch (error) {
      await close()
      throw error
    }
    return {
      close,
      async next() {
        wal.confirmedLsn = deliveredLsn
        const batch = await wal.next(options.signal)
        deliveredLsn = batch.lsn
        return publication.toChangeBatch(batch, options)
      },
    }
  }

  describeTransactions(transactions?: readonly TransactionToken[]): Promise<string[]> {
    return describeTransactions(this.#dependencies.sql, transactions)
  }

  async #checkPeriodically(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.prepare()
      await this.#dependencies.env.sleep(CHECK_INTERVAL_MS, signal)
    }
  }
}
