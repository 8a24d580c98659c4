import type { Source } from '../../../../actors/view/source.ts'
import type { View } from '../../../../actors/view/view.ts'
import type {
  ChangeLogStatus,
  DurableChangeSource,
  DurableChangeStream,
  LogCaptureState,
  OpenResult,
  SourceCheckpoint,
  StreamOptions,
} from '../../../ports/change-source.ts'
import type { TransactionToken } from '../../../ports/source-database.ts'
import { type SourceDiagnostic, throwOnErrors } from '../../../ports/source-diagnostic.ts'
import { toRemovedPartitionEvent } from '../catalog/ddl-detection.ts'
import { SchemaMonitor } from '../catalog/schema-monitor.ts'
import type { VerifyConnection } from '../connection/server-verifier.ts'
import { hasSqlState, OBJECT_IN_USE, UNDEFINED_OBJECT } from '../connection/sql-state.ts'
import type { PostgresDatabase } from '../database.ts'
import { describeTransactions } from '../transactions.ts'
import {
  detectCoverageGap,
  detectRepublishedTables,
  detectWalGap,
  isSlotCoverage,
  serializeCoverage,
} from './gap-detection.ts'
import { parseLsn } from './lsn.ts'
import type { Publication } from './publication.ts'
import { ReplicationSlot } from './replication-slot.ts'
import { WalStream } from './wal-stream.ts'

interface Dependencies {
  readonly source: Source
  readonly url: string
  readonly views: readonly View[]
  readonly database: PostgresDatabase
  readonly publication: Publication
  readonly verifyConnection: VerifyConnection
  checkConfiguration(): Promise<SourceDiagnostic[]>
}

/** Streams a source's changes by logical replication, from a permanent slot. A position is an LSN in decimal. */
export class SlotChangeSource implements DurableChangeSource {
  readonly kind = 'durable'
  readonly #dependencies: Dependencies
  readonly #slot: ReplicationSlot
  readonly #schemaMonitor: SchemaMonitor

  constructor(dependencies: Dependencies) {
    const { url, database, publication } = dependencies
    this.#dependencies = dependencies
    this.#slot = new ReplicationSlot(url, database.sql, publication.name)
    this.#schemaMonitor = new SchemaMonitor(dependencies)
  }

  async prepare(): Promise<void> {
    const { source, publication, checkConfiguration } = this.#dependencies
    throwOnErrors(source, await checkConfiguration())
    await publication.ensureComplete()
    // Rejects if another database has a slot of this name.
    await this.#slot.getState()
  }

  async open(checkpoint: SourceCheckpoint, options: StreamOptions): Promise<OpenResult> {
    const { url, publication, verifyConnection } = this.#dependencies
    const slot = this.#slot
    // The publication comes first: a slot cannot decode WAL from before its publication existed.
    await publication.ensureComplete()
    const state = await slot.getState()
    if (state?.isActive) return { status: 'busy' }
    if (state?.isInvalidated) await slot.drop()
    // Every slot starts after LSN 0, so `detectWalGap` finds the new one ahead of the checkpoint.
    if (!state || state.isInvalidated)
      return {
        status: 'missing',
        gapPosition: '0',
        create: () => slot.create(options.signal, verifyConnection),
      }

    const wal = new WalStream({
      url,
      slot: slot.name,
      publication: publication.name,
      confirmedLsn: state.confirmedLsn,
      lastCommit: checkpoint.commit,
      verifyConnection,
    })
    try {
      await wal.open(options.signal)
    } catch (error) {
      await this.#closeAfterError(wal, error)
      if (hasSqlState(error, OBJECT_IN_USE)) return { status: 'busy' }
      throw error
    }
    return { status: 'open', stream: this.#toChangeStream(wal, state.confirmedLsn, options) }
  }

  async getEndPosition(): Promise<string> {
    const [row] = await this.#dependencies.database.sql('select pg_current_wal_flush_lsn() as lsn')
    return String(parseLsn(String(row?.lsn)))
  }

  comparePositions(left: string, right: string): number {
    return Number(BigInt(left) - BigInt(right))
  }

  async getLogStatus(): Promise<ChangeLogStatus | undefined> {
    const state = await this.#slot.getState()
    if (!state || state.confirmedLsn === 0n) return undefined
    return { hasReader: state.isActive, lagBytes: Math.max(0, Number(state.walEndLsn - state.confirmedLsn)) }
  }

  describeTransactions(transactions?: readonly TransactionToken[]): Promise<string[]> {
    return describeTransactions(this.#dependencies.database.sql, transactions)
  }

  #toChangeStream(wal: WalStream, startLsn: bigint, options: StreamOptions): DurableChangeStream {
    return {
      startPosition: String(startLsn),
      next: async () => {
        const batch = await wal.next(options.signal).catch(async (error) => {
          if (hasSqlState(error, UNDEFINED_OBJECT)) await this.#closeAfterError(wal, error)
          throw error
        })
        const changeBatch = await this.#dependencies.publication.toChangeBatch(batch, options)
        // The stored commit is the evidence of a divergence, so it stays until the gap is recorded.
        const commit = wal.hasDiverged ? undefined : batch.commit
        return { ...changeBatch, position: String(batch.lsn), commit }
      },
      inspect: () => this.#inspect(wal),
      confirm: (position) => wal.confirm(BigInt(position)),
      close: (reason) => wal.close(reason),
    }
  }

  async #inspect(wal: WalStream): Promise<LogCaptureState> {
    const { publication } = this.#dependencies
    const streamedPartitions = publication.takeStreamedPartitions()
    const catalog = await publication.ensureComplete()
    const removedPartitions = streamedPartitions.filter(
      ({ oid }) => !catalog.relations.some((relation) => relation.oid === oid),
    )
    const coverage = serializeCoverage(catalog)
    const state = await this.#slot.getState()
    if (!state) throw new Error(`Replication slot "${this.#slot.name}" was dropped.`)
    return {
      coverage,
      confirmedPosition: String(state.confirmedLsn),
      acceptGap: () => wal.acceptDivergence(),
      compare: async (checkpoint) => {
        const { position, commit } = checkpoint
        const comparison = await this.#schemaMonitor.compare(catalog, checkpoint, [
          ...detectRepublishedTables(checkpoint.coverage, catalog),
          ...removedPartitions.map(toRemovedPartitionEvent),
        ])
        if (position === undefined) return comparison
        const walGap = detectWalGap(state, BigInt(position), commit, wal.hasDiverged)
        return {
          ...comparison,
          hasNewTables: comparison.hasNewTables || !isSlotCoverage(checkpoint.coverage ?? coverage),
          gap: walGap ?? detectCoverageGap(checkpoint.coverage, coverage),
        }
      },
    }
  }

  async #closeAfterError(wal: WalStream, error: unknown): Promise<void> {
    await wal.close()
    // The publication did not exist at some LSN, and the slot can never decode past that.
    if (hasSqlState(error, UNDEFINED_OBJECT)) await this.#slot.drop()
  }
}
