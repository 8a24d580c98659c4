import type { Source } from '../../actors/view/source.ts'
import type { Environment } from '../base/environment.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'
import type { TransactionDescriber } from '../ports/change-source.ts'
import type { SourceDatabase, TransactionToken } from '../ports/source-database.ts'

const MAX_POLL_DELAY_MS = 100
/** A wait is reported as a failure once it has lasted this long, and again at this interval. */
export const SLOW_WAIT_MS = 3000
const MAX_DESCRIBED_TRANSACTIONS = 3

/** What is waiting. */
type Subject = 'changes' | 'stream' | 'sweep'

interface Dependencies {
  readonly env: Environment
  readonly health: HealthRegistry
  readonly source: Source
  readonly database: SourceDatabase
  readonly changeSource: TransactionDescriber
}

/** Waits for a source's transactions, and names them in the log and in the health status if that takes long. */
export class TransactionWaiter {
  readonly #dependencies: Dependencies
  readonly #part: string

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
    this.#part = `transactions of ${dependencies.source.name}`
  }

  /**
   * The visibility barrier. A database may stream a commit before other connections can see it. A rebuild
   * that started in between would read the old row, and no later signal would correct the document.
   */
  async waitUntilVisible(transactions: readonly TransactionToken[], signal: AbortSignal): Promise<void> {
    const { env, database } = this.#dependencies
    let reportedAtMs = env.now()
    let invisible = transactions
    for (let delayMs = 0; invisible.length > 0; delayMs = Math.min(MAX_POLL_DELAY_MS, delayMs * 2 + 1)) {
      if (delayMs > 0) await env.sleep(delayMs, signal)
      signal.throwIfAborted()
      invisible = await database.filterInvisibleTransactions(invisible)
      if (invisible.length === 0 || env.now() - reportedAtMs < SLOW_WAIT_MS) continue
      await this.reportWait('changes', invisible)
      reportedAtMs = env.now()
    }
    this.clearWait('changes')
  }

  /** Creating a change log waits for every transaction on the server. `onSlow` is called at most once. */
  async waitForCreation<T>(
    creation: Promise<T>,
    onSlow?: (description: string) => Promise<void>,
  ): Promise<T> {
    const { env } = this.#dependencies
    const ended = new AbortController()
    const reportPeriodically = async () => {
      for (let callback = onSlow; ; callback = undefined) {
        await env.sleep(SLOW_WAIT_MS, ended.signal)
        if (ended.signal.aborted) return
        const description = await this.reportWait('stream')
        await callback?.(description)
      }
    }
    // If the server is unreachable, `creation` reports it.
    const reporting = reportPeriodically().catch(() => {})
    try {
      return await creation
    } finally {
      ended.abort()
      await reporting
      this.clearWait('stream')
    }
  }

  /** Names the oldest of `transactions`, or of all on the server. */
  async describeTransactions(transactions?: readonly TransactionToken[]): Promise<string> {
    const descriptions =
      (await this.#dependencies.changeSource.describeTransactions?.(transactions)) ??
      (transactions ?? []).map((id) => `transaction ${id}`)
    const omittedCount = descriptions.length - MAX_DESCRIBED_TRANSACTIONS
    const list = descriptions.slice(0, MAX_DESCRIBED_TRANSACTIONS).join(', ') || 'the active transactions'
    return omittedCount > 0 ? `${list} and ${omittedCount} more` : list
  }

  /** Returns the description of the transactions. */
  async reportWait(subject: Subject, transactions?: readonly TransactionToken[]): Promise<string> {
    const description = await this.describeTransactions(transactions)
    this.#dependencies.health.reportFailure(this.#part, `Waiting for ${description} to end.`, subject)
    return description
  }

  clearWait(subject: Subject): void {
    this.#dependencies.health.reportRecovery(this.#part, subject)
  }
}
