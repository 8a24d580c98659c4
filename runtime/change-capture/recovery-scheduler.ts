import type { Source } from '../../actors/view/source.ts'
import type { Environment } from '../base/environment.ts'
import type { Options } from '../base/options.ts'
import type { SourceDatabase, TransactionToken } from '../ports/source-database.ts'
import type { CheckpointStore } from '../state/checkpoint-store.ts'
import { getSourceStreamId } from '../state/stream-ids.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'
import { describeSweep, type Recovery, startSectionSweeps } from './recovery.ts'
import { SLOW_WAIT_MS, type TransactionWaiter } from './transaction-waiter.ts'

/** Stored as JSON. */
interface PendingRecovery extends Recovery {
  readonly transactions: readonly TransactionToken[]
  readonly requestedAtMs: number
}

interface Dependencies {
  readonly env: Environment
  readonly checkpoints: CheckpointStore
  readonly sweeps: SweepRepository
  readonly options: Pick<Options, 'sweepRate'>
  readonly source: Source
  readonly database: SourceDatabase
  readonly waiter: TransactionWaiter
}

/**
 * Starts a source's recoveries. What a transaction wrote while its table was not captured is found only by a
 * sweep that starts after it ends. Such a recovery waits in the store, so the checkpoint can advance meanwhile.
 */
export class RecoveryScheduler {
  readonly #dependencies: Dependencies
  readonly #streamId: string
  readonly #pendingId: string

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
    this.#streamId = getSourceStreamId(dependencies.source)
    this.#pendingId = `recoveries:${dependencies.source.name}`
  }

  /** Resolves once `recovery` is durable and logged. It never waits for a transaction. */
  async request(recovery: Recovery, { awaitsTransactions }: { awaitsTransactions: boolean }): Promise<void> {
    const { env, checkpoints, database, waiter } = this.#dependencies
    const { cause, isLoss, sections } = recovery
    const transactions = awaitsTransactions ? await database.listActiveTransactions() : []
    let consequence = describeSweep(sections)
    if (transactions.length === 0) {
      await this.#start(recovery)
    } else {
      consequence += ` The sweep waits for ${await waiter.describeTransactions(transactions)} to end.`
      const pending: PendingRecovery = { ...recovery, transactions, requestedAtMs: env.now() }
      await checkpoints.initializePosition(this.#pendingId, env.generateId(), JSON.stringify(pending))
    }
    if (isLoss) await checkpoints.recordLoss(this.#streamId, cause, consequence)
    else env.log.info({ stream: this.#streamId }, `${cause} ${consequence}`)
  }

  /** Starts each pending recovery whose transactions have ended, and reports those that have waited long. */
  async startReady(): Promise<void> {
    const { env, checkpoints, database, waiter } = this.#dependencies
    const blocking: TransactionToken[] = []
    for (const [id, json] of await checkpoints.getPositions(this.#pendingId)) {
      const pending: PendingRecovery = JSON.parse(json)
      const active = await database.filterInvisibleTransactions(pending.transactions)
      if (active.length === 0) {
        await this.#start(pending)
        await checkpoints.removePosition(this.#pendingId, id)
      } else if (env.now() - pending.requestedAtMs > SLOW_WAIT_MS) {
        blocking.push(...active)
      }
    }
    if (blocking.length > 0) await waiter.reportWait('sweep', blocking)
    else waiter.clearWait('sweep')
  }

  async hasPending(): Promise<boolean> {
    return (await this.#dependencies.checkpoints.getPositions(this.#pendingId)).size > 0
  }

  #start({ cause, isLoss, sections }: Recovery): Promise<void> {
    const { checkpoints, sweeps, options } = this.#dependencies
    return sections
      ? startSectionSweeps(sweeps, { sections, isLoss }, options.sweepRate)
      : checkpoints.startEpoch(this.#streamId, cause, { lost: isLoss })
  }
}
