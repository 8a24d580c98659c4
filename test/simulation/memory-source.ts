import type { TableChange } from '../../actors/routing/dirty-set.ts'
import { AsyncCondition } from '../../runtime/base/async-condition.ts'
import type { SchemaChange } from '../../runtime/ports/change-source.ts'
import type { SourceDatabase } from '../../runtime/ports/source-database.ts'
import type { Scheduler } from './scheduler.ts'
import { createEmptyTables, SECTION_QUERIES, type Tables } from './view.ts'

/** Upserts the given columns of a row. Null `columns` deletes the row. */
export type RowEdit = readonly [table: keyof Tables, no: number, columns: object | null]

interface CommitOptions {
  readonly visibilityDelayMs?: number
  /** The commit is streamed without its row changes. */
  readonly isSilent?: boolean
  readonly schemaChange?: SchemaChange
  /** The result of `beginTransaction`, if this commit ends that transaction. */
  readonly transaction?: number
}

/** A replication slot. Its positions are counts of commits. */
interface Slot {
  readonly createdAtPosition: number
  confirmedPosition: number
  /** Thor confirms only after it has recorded any gap before this slot. */
  hasBeenConfirmed: boolean
}

const createSlot = (position: number): Slot => ({
  createdAtPosition: position,
  confirmedPosition: position,
  hasBeenConfirmed: false,
})

/** An in-memory database. Like PostgreSQL, it may stream a commit before new snapshots can see it. */
export class MemorySource implements SourceDatabase {
  readonly address: string
  restartCount = 0
  /** The state that the next transaction starts from. */
  readonly committedTables = createEmptyTables()
  /** The state that queries see. */
  readonly visibleTables = createEmptyTables()
  /** A transaction's id is its index. */
  readonly commitLog: { changes: TableChange[]; atMs: number }[] = []
  /** Notified on each commit. */
  readonly committed = new AsyncCondition()
  /** Called whenever the result of a query may have changed, other than by the normal passing of time. */
  onStateChange = () => {}
  readonly #scheduler: Scheduler
  /** Oldest first. */
  readonly #invisibleCommits: (CommitOptions & { edits: readonly RowEdit[] })[] = []
  /** Their ids are negative, because they have no index in `commitLog` yet. */
  readonly #openTransactions = new Set<number>()
  #lastOpenTransaction = 0
  readonly #visibleSchemaChanges: SchemaChange[] = []
  #slot: Slot | undefined = createSlot(0)
  #isSlotActive = false
  #clockOffsetMs = 0

  constructor(scheduler: Scheduler, address: string) {
    this.address = address
    this.#scheduler = scheduler
  }

  get isDrained(): boolean {
    const isConfirmed = this.#slot?.hasBeenConfirmed && this.#slot.confirmedPosition === this.commitLog.length
    return this.#invisibleCommits.length === 0 && isConfirmed === true
  }

  /** These rows predate the slot, so they are never streamed. */
  insertInitialRows(edits: readonly RowEdit[]): void {
    for (const tables of [this.committedTables, this.visibleTables]) applyEdits(tables, edits)
  }

  now(): number {
    return this.#scheduler.now() + this.#clockOffsetMs
  }

  adjustClock(deltaMs: number): void {
    this.#clockOffsetMs += deltaMs
    this.#scheduler.trace?.('source', 'has clock offset', this.#clockOffsetMs)
    this.onStateChange()
  }

  beginTransaction(): number {
    this.#openTransactions.add(--this.#lastOpenTransaction)
    return this.#lastOpenTransaction
  }

  commit(edits: readonly RowEdit[], options: CommitOptions = {}): void {
    const { visibilityDelayMs = 0, isSilent } = options
    const changes = applyEdits(this.committedTables, edits)
    this.commitLog.push({ changes: isSilent ? [] : changes, atMs: this.now() })
    this.#invisibleCommits.push({ ...options, edits })
    this.committed.notifyAll()
    this.#scheduler.runAfter(visibilityDelayMs, () => this.#revealOldestCommit())
  }

  /** Changes that have not been streamed yet are lost permanently. */
  dropSlot(): void {
    this.#slot = undefined
  }

  async createSlot() {
    this.#slot ??= createSlot(this.commitLog.length)
  }

  async getSlotState() {
    return this.#slot && { confirmedPosition: this.#slot.confirmedPosition, isActive: this.#isSlotActive }
  }

  /** Returns the position to stream from, or undefined if the slot is missing or has a consumer. */
  acquireSlot(): number | undefined {
    const slot = this.#slot
    if (!slot || this.#isSlotActive) return undefined
    this.#isSlotActive = true
    // As after a restart of PostgreSQL, the slot may move back and send the last commits again.
    const resentCount = this.#scheduler.random.nextInteger(0, 2)
    slot.confirmedPosition = Math.max(slot.createdAtPosition, slot.confirmedPosition - resentCount)
    return slot.confirmedPosition
  }

  releaseSlot(): void {
    this.#isSlotActive = false
  }

  confirmSlot(position: number): void {
    Object.assign(this.#slot, { confirmedPosition: position, hasBeenConfirmed: true })
  }

  async readServer() {
    return { identity: { database: this.address }, instance: `${this.address} ${this.restartCount}` }
  }

  async listSchemaChanges() {
    return [...this.#visibleSchemaChanges]
  }

  async getCommitCount() {
    return this.commitLog.length
  }

  async readSections(_view, requests) {
    const rows = requests.map(({ section, keys }) =>
      keys.flatMap((key) => {
        const row = SECTION_QUERIES[section.name](this.visibleTables, Number(key))
        return row ? [{ key, ...row }] : []
      }),
    )
    // While the clock is wrong, it reaches deadlines at times that nothing has scheduled.
    if (this.#clockOffsetMs !== 0) this.onStateChange()
    return { now: new Date(this.now()), rows }
  }

  async listKeys(_view, { fanOut, after = '0', from = '0', to = 'Infinity', candidateKeys, limit }) {
    return [...this.visibleTables.product.values()]
      .filter(({ no }) => no > Number(after) && no >= Number(from) && no <= Number(to))
      .filter(({ seller }) => !fanOut || fanOut.values.includes(String(seller)))
      .sort((a, b) => a.no - b.no)
      .map(({ no }) => String(no))
      .filter((key) => !candidateKeys || candidateKeys.includes(key))
      .slice(0, limit)
  }

  async estimateKeyCount() {
    return this.visibleTables.product.size
  }

  async getCurrentTime() {
    return new Date(this.now())
  }

  async listActiveTransactions() {
    return [
      ...this.#openTransactions,
      ...this.#invisibleCommits.map((_, index) => this.#visibleCommitCount + index),
    ]
  }

  async filterInvisibleTransactions(transactions) {
    return transactions.filter((id) => id >= this.#visibleCommitCount || this.#openTransactions.has(id))
  }

  #revealOldestCommit(): void {
    const { edits, schemaChange, transaction } = this.#invisibleCommits.shift()
    applyEdits(this.visibleTables, edits)
    if (schemaChange) this.#visibleSchemaChanges.push(schemaChange)
    this.#openTransactions.delete(transaction)
    this.#scheduler.trace?.('source', 'makes visible transaction', this.#visibleCommitCount - 1)
    this.onStateChange()
  }

  get #visibleCommitCount(): number {
    return this.commitLog.length - this.#invisibleCommits.length
  }
}

function applyEdits(tables: Tables, edits: readonly RowEdit[]): TableChange[] {
  return edits.flatMap(([table, no, columns]) => {
    const before = tables[table].get(no)
    const after = columns && { ...before, ...columns, no }
    if (after) tables[table].set(no, after)
    else tables[table].delete(no)
    return before || after ? [{ table, before: toRowImage(before), after: toRowImage(after) }] : []
  })
}

function toRowImage(row: object | null | undefined) {
  if (!row) return undefined
  return Object.fromEntries(Object.entries(row).map(([name, value]) => [name, value?.toString() ?? null]))
}
