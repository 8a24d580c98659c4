import type { TransientChangeSource } from '../ports/change-source.ts'
import type { BatchHandler, ChangeReader } from './change-reader.ts'
import { type SourceCheckpointer, STREAMING_STARTED } from './source-checkpointer.ts'
import type { TransactionWaiter } from './transaction-waiter.ts'

interface Dependencies {
  readonly waiter: TransactionWaiter
  readonly changeSource: TransientChangeSource
  readonly checkpointer: SourceCheckpointer
}

/** Reads a stream that cannot be resumed, so each connection starts a new epoch. */
export class TransientStreamReader implements ChangeReader {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  prepare(): Promise<void> {
    return this.#dependencies.changeSource.prepare()
  }

  async read(handle: BatchHandler, signal: AbortSignal): Promise<void> {
    const { waiter, changeSource, checkpointer } = this.#dependencies
    const stream = await waiter.waitForCreation(
      changeSource.open({
        signal,
        waitUntilVisible: (transactions) => waiter.waitUntilVisible(transactions, signal),
      }),
    )
    try {
      // Only after `open`, so that the epoch's sweep sees every change that the stream does not deliver.
      await checkpointer.startEpoch(STREAMING_STARTED)
      for (;;) await handle(await stream.next())
    } finally {
      await stream.close()
    }
  }

  /** There is no stored position to wait for. */
  async createCatchUpCheck(): Promise<() => Promise<boolean>> {
    return async () => true
  }
}
