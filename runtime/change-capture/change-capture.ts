import type { TableChange } from '../../actors/routing/dirty-set.ts'
import type { ChangeBatch, ChangeLogStatus } from '../ports/change-source.ts'
import type { SourceConnector } from '../ports/source-connector.ts'
import type { CaptureDependencies, ChangeReader } from './change-reader.ts'
import { DurableLogReader } from './durable-log-reader.ts'
import { RecoveryScheduler } from './recovery-scheduler.ts'
import { SourceCheckpointer } from './source-checkpointer.ts'
import { TopicChangeReader } from './topic-change-reader.ts'
import { TransactionWaiter } from './transaction-waiter.ts'
import { TransientStreamReader } from './transient-stream-reader.ts'

export interface CapturedBatch {
  readonly changes: readonly TableChange[]
  /** The commit time of the earliest change. */
  readonly atMs: number
  /** Resolves once a new read of the source sees these changes. No rebuild may be requested before. */
  waitUntilVisible(): Promise<void>
}

/** The changes of one source database. If any may have been missed, it starts a sweep. */
export interface ChangeCapture {
  /** Rejects, with the fix, if the source's configuration would lose changes. */
  prepare(): Promise<void>
  /**
   * Delivers batches one at a time, through any failure, until `signal` aborts. The checkpoint moves past
   * a batch only after `handle` has resolved. Several processes may run it; each batch goes to one of them.
   */
  run(handle: (batch: CapturedBatch) => Promise<void>, signal: AbortSignal): Promise<void>
  /** Undefined if the source has no durable log that Thor can observe. */
  getLogStatus(): Promise<ChangeLogStatus | undefined>
  /** Returns a check of whether all changes committed before this call have been handled, in any process. */
  createCatchUpCheck(): Promise<() => Promise<boolean>>
}

export function createChangeCapture(
  connector: SourceConnector,
  dependencies: CaptureDependencies,
): ChangeCapture {
  const { source, database, changeSource } = connector
  const { health, supervisor } = dependencies
  const waiter = new TransactionWaiter({ ...dependencies, source, database, changeSource })
  const recoveries = new RecoveryScheduler({ ...dependencies, source, database, waiter })
  const checkpointer = new SourceCheckpointer({ ...dependencies, source, recoveries })
  const reader = createChangeReader(connector, { ...dependencies, waiter, checkpointer })
  const isDurable = changeSource.kind === 'durable'
  const part = `changes of ${source.name}`

  return {
    prepare: () => reader.prepare(),
    async createCatchUpCheck() {
      const isRead = await reader.createCatchUpCheck()
      return async () => (await isRead()) && !(await recoveries.hasPending())
    },
    getLogStatus: async () => (isDurable ? changeSource.getLogStatus() : reader.getLogStatus?.()),
    run: (handle, signal) =>
      supervisor.runPeriodically(part, 0, signal, async () => {
        // The watchdog runs only between batches: `handle` may block on visibility, Kafka or the store.
        let stopWatchdog: (() => void) | undefined
        const deliver = async ({ changes, transactions, atMs }: ChangeBatch) => {
          stopWatchdog?.()
          health.reportRecovery(part)
          await handle({
            changes,
            atMs,
            waitUntilVisible: () => waiter.waitUntilVisible(transactions, signal),
          })
          // Only a durable stream sends heartbeats.
          if (isDurable) stopWatchdog = health.startWatchdog(part)
        }
        await reader.read(deliver, signal).finally(() => stopWatchdog?.())
      }),
  }
}

function createChangeReader(
  { source, database, changeSource }: SourceConnector,
  dependencies: CaptureDependencies & { waiter: TransactionWaiter; checkpointer: SourceCheckpointer },
): ChangeReader {
  switch (changeSource.kind) {
    case 'durable':
      return new DurableLogReader({ ...dependencies, changeSource })
    case 'transient':
      return new TransientStreamReader({ ...dependencies, changeSource })
    case 'topics':
      return new TopicChangeReader({ ...dependencies, source, database, changeSource })
  }
}
