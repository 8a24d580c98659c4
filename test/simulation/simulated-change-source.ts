import { AsyncCondition } from '../../runtime/base/async-condition.ts'
import type { DurableChangeSource, OpenResult } from '../../runtime/ports/change-source.ts'
import type { ClusterInfrastructure } from './cluster-infrastructure.ts'
import type { MemorySource } from './memory-source.ts'
import type { Session } from './session.ts'
import type { SimulatedProcess } from './simulated-process.ts'

/** One process's client of a `MemorySource`'s replication slot. A position is a count of commits. */
export class SimulatedChangeSource implements DurableChangeSource {
  readonly kind = 'durable'
  readonly #cluster: ClusterInfrastructure
  readonly #process: SimulatedProcess
  readonly #sourceName: string
  readonly #client

  /** `client` calls the source over the simulated network. */
  constructor(cluster: ClusterInfrastructure, process: SimulatedProcess, sourceName: string, client) {
    this.#cluster = cluster
    this.#process = process
    this.#sourceName = sourceName
    this.#client = client
  }

  async prepare() {}

  async open(_checkpoint, { signal }): Promise<OpenResult> {
    const slot = await this.#client.getSlotState()
    if (!slot) return { status: 'missing', gapPosition: '-1', create: () => this.#client.createSlot() }
    return slot.isActive ? { status: 'busy' } : this.#connect(signal)
  }

  async getEndPosition() {
    return String(await this.#client.getCommitCount())
  }

  comparePositions(left, right) {
    return Number(left) - Number(right)
  }

  async getLogStatus() {
    const slot = await this.#client.getSlotState()
    return slot && { hasReader: slot.isActive, lagBytes: 0 }
  }

  #connect(signal: AbortSignal): Promise<OpenResult> {
    const { network, servers } = this.#cluster
    const server: MemorySource = servers[this.#sourceName]
    const opened = Promise.withResolvers<OpenResult>()
    const closed = new AbortController()
    const received = new AsyncCondition()
    const batches = []

    const close = async (reason = null) => {
      closed.abort(reason)
      received.notifyAll()
    }
    const next = async () => {
      await received.waitUntil(() => batches.length > 0 || closed.signal.aborted, signal)
      signal.throwIfAborted()
      closed.signal.throwIfAborted()
      return batches.shift()
    }
    const receive = async (batch) => {
      batches.push(batch)
      received.notifyAll()
    }
    const serve = async (session: Session) => {
      const startPosition = server.acquireSlot()
      if (startPosition === undefined) return
      const confirm = (position) => session.signal.aborted || server.confirmSlot(Number(position))
      const stream = {
        startPosition: String(startPosition),
        next,
        close,
        confirm,
        inspect: () => this.#inspect(),
      }
      void session.runInProcess(async () => opened.resolve({ status: 'open', stream }))
      await this.#sendCommits(server, session, startPosition, receive).finally(() => server.releaseSlot())
    }

    network.runSession(this.#process, this.#sourceName, closed.signal, serve).then(
      // Has an effect only if the slot was taken or dropped since `open` read its state.
      () => opened.resolve({ status: 'busy' }),
      (error) => {
        opened.reject(error)
        return close(error)
      },
    )
    return opened.promise
  }

  /** Runs on the server, until the session ends. */
  async #sendCommits(
    { commitLog, committed }: MemorySource,
    session: Session,
    startPosition: number,
    receive,
  ) {
    for (let position = startPosition; ;) {
      await committed.waitUntil(() => position < commitLog.length, session.signal)
      if (session.signal.aborted) return
      const commits = commitLog.slice(
        position,
        this.#cluster.random.nextInteger(position + 1, commitLog.length),
      )
      const transactions = commits.map(() => position++)
      const changes = commits.flatMap((commit) => commit.changes)
      const batch = { changes, transactions, atMs: commits[0].atMs, position: String(position) }
      await session.raceExpiry(session.runInProcess(() => receive(batch)))
    }
  }

  async #inspect() {
    const [slot, schemaChanges] = await Promise.all([
      this.#client.getSlotState(),
      this.#client.listSchemaChanges(),
    ])
    if (!slot) throw new Error(`The slot of source "${this.#sourceName}" was dropped.`)
    return {
      coverage: 'all tables',
      confirmedPosition: String(slot.confirmedPosition),
      compare: async ({ position, schema }) => ({
        layout: 'unchanged',
        schema: String(schemaChanges.length),
        changes: schema === undefined ? [] : schemaChanges.slice(Number(schema)),
        gap: slot.confirmedPosition > Number(position) ? 'the slot is ahead of the checkpoint.' : undefined,
      }),
    }
  }
}
