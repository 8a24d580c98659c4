import type { Environment } from '../base/environment.ts'
import type {
  ChangeBatch,
  DurableChangeSource,
  DurableChangeStream,
  LogCursor,
} from '../ports/change-source.ts'
import type { BatchHandler, ChangeReader } from './change-reader.ts'
import { type SourceCheckpointer, STREAMING_STARTED } from './source-checkpointer.ts'
import type { TransactionWaiter } from './transaction-waiter.ts'

const CHECKPOINT_INTERVAL_MS = 1000
const STANDBY_POLL_MS = 250
const HEARTBEAT: ChangeBatch = { changes: [], transactions: [], atMs: 0 }

interface Dependencies {
  readonly env: Environment
  readonly waiter: TransactionWaiter
  readonly changeSource: DurableChangeSource
  readonly checkpointer: SourceCheckpointer
}

/** Streams a durable change log, and checkpoints the position up to which it has been handled. */
export class DurableLogReader implements ChangeReader {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  prepare(): Promise<void> {
    return this.#dependencies.changeSource.prepare()
  }

  async read(handle: BatchHandler, signal: AbortSignal): Promise<void> {
    const { env, waiter, changeSource, checkpointer } = this.#dependencies
    // This fails while the store is down. No position could be saved, so each attempt would repeat its signals.
    const checkpoint = await checkpointer.readCheckpoint()
    const result = await changeSource.open(checkpoint, {
      signal,
      waitUntilVisible: (transactions) => waiter.waitUntilVisible(transactions, signal),
    })
    switch (result.status) {
      case 'missing':
        if (Object.keys(checkpoint).length === 0) return waiter.waitForCreation(result.create())
        // A new log never continues the old one, wherever it starts. That is stored first, in case of a crash.
        await checkpointer.writeCursor({ position: result.gapPosition })
        return waiter.waitForCreation(result.create(), (awaited) => checkpointer.reportMissingLog(awaited))
      case 'busy':
        await handle(HEARTBEAT)
        return env.sleep(STANDBY_POLL_MS, signal)
      case 'open':
        return this.#consume(result.stream, handle, signal).finally(() => result.stream.close())
    }
  }

  async createCatchUpCheck(): Promise<() => Promise<boolean>> {
    const { changeSource, checkpointer } = this.#dependencies
    const endPosition = await changeSource.getEndPosition()
    return async () => {
      const { position } = await checkpointer.readCheckpoint()
      return position !== undefined && changeSource.comparePositions(position, endPosition) >= 0
    }
  }

  async #consume(stream: DurableChangeStream, handle: BatchHandler, signal: AbortSignal): Promise<void> {
    const { env, checkpointer } = this.#dependencies
    const ended = new AbortController()
    let receivedCommit: string | undefined
    let handled: LogCursor = { position: stream.startPosition }
    const saveCheckpoints = async () => {
      do {
        await this.#saveCheckpoint(stream, handled)
        await env.sleep(CHECKPOINT_INTERVAL_MS, ended.signal)
      } while (!ended.signal.aborted)
      if (signal.aborted) await this.#saveCheckpoint(stream, handled)
    }
    // Close at once: `handle` may be waiting for the very commits that this connection blocks.
    const checkpointing = saveCheckpoints().catch((error) => stream.close(error))
    try {
      for (;;) {
        const batch = await stream.next()
        receivedCommit = batch.commit
        await handle(batch)
        handled = { position: batch.position, commit: batch.commit }
      }
    } finally {
      ended.abort()
      await checkpointing
      // The server may return without the commits since the last checkpoint, which documents already show.
      if (receivedCommit && !signal.aborted) await checkpointer.writeCursor({ commit: receivedCommit })
    }
  }

  /**
   * Stores the position, and only then confirms it. So the confirmed position is never ahead of the
   * checkpoint, nor the checkpoint ahead of the log, unless changes were lost.
   */
  async #saveCheckpoint(stream: DurableChangeStream, handled: LogCursor): Promise<void> {
    const { changeSource, checkpointer } = this.#dependencies
    const isAfterHandled = (position: string) => changeSource.comparePositions(position, handled.position) > 0
    const state = await stream.inspect()
    const checkpoint = await checkpointer.verifyContinuity(state, {
      initialCause: STREAMING_STARTED,
      position: isAfterHandled(state.confirmedPosition) ? state.confirmedPosition : handled.position,
    })
    if (checkpoint?.position === undefined) return

    const hasProgress = changeSource.comparePositions(handled.position, checkpoint.position) > 0
    if (hasProgress && !(await checkpointer.advancePosition(checkpoint.position, handled.position))) return
    if (handled.commit && handled.commit !== checkpoint.commit)
      await checkpointer.writeCursor({ commit: handled.commit })
    stream.confirm(handled.position)
  }
}
