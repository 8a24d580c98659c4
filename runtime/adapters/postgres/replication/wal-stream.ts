import type { Socket } from 'node:net'
import type pg from 'pg'
import { LogicalReplicationService, type Pgoutput, PgoutputPlugin } from 'pg-logical-replication'
import { BinaryReader } from 'pg-logical-replication/dist/output-plugins/pgoutput/binary-reader.js'
import type { RowImage } from '../../../../actors/routing/dirty-set.ts'
import { AsyncCondition } from '../../../base/async-condition.ts'
import { SESSION_SETTINGS } from '../connection/connection.ts'
import { createClientConfig } from '../connection/pool.ts'
import type { VerifyConnection } from '../connection/server-verifier.ts'
import { formatLsn, parseLsn } from './lsn.ts'

/** The socket pauses at this size, so that memory does not grow with the size of a transaction. */
const MAX_BATCH_BYTES = 1 << 20
/** Every batch costs round trips, so a busy stream lingers this long for each change of the previous batch. */
const LINGER_MS_PER_CHANGE = 0.25
const MAX_LINGER_MS = 50
const KEEPALIVE_INTERVAL_MS = 1000
/** The server disconnects a silent client after this, so that a standby router can replace a frozen one. */
const WAL_SENDER_TIMEOUT_MS = 15_000
const RECEIVE_TIMEOUT_MS = 4 * WAL_SENDER_TIMEOUT_MS

// The library's decoder drops a leading byte-order mark, which would hide a change or yield a different key.
const utf8 = new TextDecoder('utf-8', { ignoreBOM: true })
BinaryReader.prototype.decodeText = (bytes) => utf8.decode(bytes)

export interface WalBatch {
  readonly changes: { readonly relationOid: number; readonly before?: RowImage; readonly after?: RowImage }[]
  readonly transactions: Set<number>
  atMs: number
  /** The slot may advance here once this batch and all earlier ones are handled. */
  lsn: bigint
  /** The last commit up to `lsn`, as `<end LSN>@<commit time>`. It is unique across restores and failovers. */
  commit?: string
}

interface WalStreamOptions {
  readonly url: string
  readonly slot: string
  /** Also the connection's `application_name`. */
  readonly publication: string
  readonly confirmedLsn: bigint
  /** A commit that was streamed before. If the slot is behind it, the stream must deliver it again. */
  readonly lastCommit?: string
  /** Creates the slot for this connection alone. */
  readonly isTemporary?: boolean
  readonly verifyConnection?: VerifyConnection
}

interface Transaction {
  readonly id: number
  readonly commitAtMs: number
}

/** One replication connection to a slot. It confirms only the LSN that it is given. */
export class WalStream {
  /** The server may discard the WAL before this. Each keepalive sends it. */
  confirmedLsn: bigint
  /** Whether the WAL turned out not to contain `lastCommit`. */
  hasDiverged = false
  readonly #options: WalStreamOptions
  readonly #service: LogicalReplicationService
  readonly #condition = new AsyncCondition()
  #socket: Socket | undefined
  #batch: WalBatch
  #batchBytes = 0
  /** Whether any message, a keepalive included, has arrived since the last `next`. */
  #hasReceived = false
  #receivedAtMs = Date.now()
  #lingerUntilMs = 0
  #expectedCommit: string | undefined
  #transaction: Transaction | undefined
  #error: unknown
  #keepaliveTimer: NodeJS.Timeout | undefined

  constructor(options: WalStreamOptions) {
    const { publication, confirmedLsn, lastCommit } = options
    const url = new URL(options.url)
    url.searchParams.set('application_name', publication)
    this.#options = options
    this.confirmedLsn = confirmedLsn
    this.#batch = createEmptyBatch({ lsn: confirmedLsn })
    if (lastCommit && getCommitLsn(lastCommit) > confirmedLsn) this.#expectedCommit = lastCommit
    // By default the library confirms whatever it has received, at once and again on a timer.
    this.#service = new LogicalReplicationService(createClientConfig(url.href), {
      acknowledge: { auto: false, timeoutSeconds: 0 },
    })
  }

  /** Resolves once this connection holds the slot. */
  async open(signal: AbortSignal): Promise<void> {
    const { slot } = this.#options
    let hasStarted = false
    this.#service.on('start', () => {
      hasStarted = true
      this.#condition.notifyAll()
    })
    this.#service.on('data', (_: string, message: Pgoutput.Message) => this.#handleMessage(message))
    this.#service.on('heartbeat', (lsn: string, _: number, isReplyRequested: boolean) => {
      if (!this.#transaction) this.#advanceTo(lsn)
      if (isReplyRequested) this.#sendStatus()
      this.#markReceived()
    })
    this.#service.on('error', (error) => this.#fail(error))
    this.#service.subscribe(this.#createPlugin(), slot).then(
      () => this.#fail(new Error(`PostgreSQL ended the stream of replication slot "${slot}".`)),
      (error) => this.#fail(error),
    )
    this.#keepaliveTimer = setInterval(() => this.#sendKeepalive(), KEEPALIVE_INTERVAL_MS)
    await this.#waitUntil(() => hasStarted, signal)
  }

  /** Returns everything that has arrived since the last call. */
  async next(signal: AbortSignal): Promise<WalBatch> {
    const lingerMs = Math.floor(this.#lingerUntilMs - performance.now())
    if (lingerMs > 0)
      await this.#condition.waitUntil(() => this.#batchBytes > MAX_BATCH_BYTES, AbortSignal.timeout(lingerMs))
    await this.#waitUntil(() => this.#hasReceived, signal)
    const batch = this.#batch
    this.#lingerUntilMs =
      performance.now() + Math.min(MAX_LINGER_MS, batch.changes.length * LINGER_MS_PER_CHANGE)
    this.#batch = createEmptyBatch(batch)
    this.#batchBytes = 0
    this.#hasReceived = false
    this.#socket?.resume()
    return batch
  }

  /** Sets `confirmedLsn` and sends it at once. */
  confirm(lsn: bigint): void {
    this.confirmedLsn = lsn
    this.#sendStatus()
  }

  /** Stops comparing the WAL with `lastCommit`, once a gap has been recorded. */
  acceptDivergence(): void {
    this.#expectedCommit = undefined
    this.hasDiverged = false
  }

  /** A pending or later `open` or `next` rejects with `reason`. */
  async close(reason?: unknown): Promise<void> {
    if (reason !== undefined) this.#fail(reason)
    clearInterval(this.#keepaliveTimer)
    await this.#service.stop()
  }

  /** The library's plugin, with backpressure and Thor's session settings. */
  #createPlugin(): PgoutputPlugin {
    const { slot, publication, isTemporary, verifyConnection } = this.#options
    const pgoutput = new PgoutputPlugin({ protoVersion: 1, publicationNames: [publication] })
    return Object.assign(Object.create(pgoutput) as PgoutputPlugin, {
      parse: (buffer: Buffer) => {
        this.#batchBytes += buffer.length
        if (this.#batchBytes > MAX_BATCH_BYTES) this.#socket?.pause()
        return pgoutput.parse(buffer)
      },
      start: async (client: pg.Client, ...rest: [string, string]) => {
        this.#socket = client.connection.stream as Socket
        await client.query(`${SESSION_SETTINGS}; set wal_sender_timeout = ${WAL_SENDER_TIMEOUT_MS}`)
        await verifyConnection?.(client)
        if (isTemporary)
          await client.query(`CREATE_REPLICATION_SLOT ${slot} TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT`)
        return pgoutput.start(client, ...rest)
      },
    })
  }

  async #waitUntil(predicate: () => boolean, signal: AbortSignal): Promise<void> {
    await this.#condition.waitUntil(() => predicate() || this.#error !== undefined, signal)
    signal.throwIfAborted()
    if (this.#error !== undefined) throw this.#error
  }

  #fail(error: unknown): void {
    this.#error ??= error
    this.#condition.notifyAll()
  }

  #sendStatus(requestReply = false): void {
    void this.#service.acknowledge(formatLsn(this.confirmedLsn), requestReply)
  }

  #sendKeepalive(): void {
    if (this.#socket?.isPaused()) this.#receivedAtMs = Date.now()
    if (Date.now() - this.#receivedAtMs > RECEIVE_TIMEOUT_MS) {
      const { slot } = this.#options
      this.#fail(
        new Error(`No message received from replication slot "${slot}" for ${RECEIVE_TIMEOUT_MS} ms.`),
      )
    }
    this.#sendStatus(true)
  }

  #handleMessage(message: Pgoutput.Message): void {
    switch (message.tag) {
      case 'relation':
        // Values are only compared, and comparing their text is exact.
        for (const column of message.columns) column.parser = (text) => text
        return
      case 'begin':
        // The library reads the id as signed.
        this.#transaction = { id: message.xid >>> 0, commitAtMs: Number(message.commitTime) / 1000 }
        return
      case 'commit':
        this.#transaction = undefined
        this.#advanceTo(message.commitEndLsn as string, message.commitTime.valueOf())
        break
      case 'insert':
        this.#addChange(message.relation, undefined, message.new)
        break
      case 'update':
        this.#addChange(
          message.relation,
          message.old ?? message.key ?? getReplicaIdentity(message.relation, message.new),
          message.new,
        )
        break
      case 'delete':
        this.#addChange(message.relation, message.old ?? message.key ?? {}, undefined)
        break
      case 'truncate':
        for (const relation of message.relations) this.#addChange(relation, undefined, undefined)
    }
    this.#markReceived()
  }

  #addChange(
    { relationOid }: Pgoutput.MessageRelation,
    before: RowImage | undefined,
    after: RowImage | undefined,
  ): void {
    const { id, commitAtMs } = this.#transaction as Transaction
    this.#batch.changes.push({ relationOid: relationOid >>> 0, before, after })
    this.#batch.transactions.add(id)
    this.#batch.atMs = Math.min(this.#batch.atMs, Math.floor(commitAtMs))
  }

  #advanceTo(lsnText: string, commitTime?: bigint): void {
    const lsn = parseLsn(lsnText)
    const commit = commitTime === undefined ? undefined : `${lsn}@${commitTime}`
    if (this.#expectedCommit && lsn >= getCommitLsn(this.#expectedCommit)) {
      this.hasDiverged = commit !== this.#expectedCommit
      this.#expectedCommit = undefined
    }
    if (commit && !this.#expectedCommit) this.#batch.commit = commit
    if (lsn > this.#batch.lsn) this.#batch.lsn = lsn
  }

  #markReceived(): void {
    this.#receivedAtMs = Date.now()
    this.#hasReceived = true
    this.#condition.notifyAll()
  }
}

function createEmptyBatch({ lsn, commit }: Pick<WalBatch, 'lsn' | 'commit'>): WalBatch {
  return { changes: [], transactions: new Set(), atMs: Infinity, lsn, commit }
}

function getCommitLsn(commit: string): bigint {
  return BigInt(commit.split('@')[0] as string)
}

/** An update that leaves the replica identity unchanged sends no old row. */
function getReplicaIdentity({ keyColumns }: Pgoutput.MessageRelation, row: RowImage): RowImage {
  return Object.fromEntries(keyColumns.map((column) => [column, row[column]]))
}
