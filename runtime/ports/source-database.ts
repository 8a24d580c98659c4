import type { Key } from '../../actors/core/key.ts'
import type { QuerySection, Row } from '../../actors/view/section.ts'
import type { BoundRoute, View } from '../../actors/view/view.ts'

/** Executes one statement and returns its rows. */
export type SqlExecutor = (text: string, values?: unknown[]) => Promise<Record<string, unknown>[]>

/** Identifies a transaction. It is opaque: only the connector that issued it may interpret it. */
export type TransactionToken = string | number

export interface SectionRequest<S = QuerySection> {
  readonly section: S
  readonly keys: readonly Key[]
}

export interface SourceSnapshot {
  readonly now: Date
  /** In the order of the requests. */
  readonly rows: readonly (readonly Row[])[]
  /** The duration of each request, if the source measures it. */
  readonly durationsMs?: readonly number[]
}

/** Keys are returned in the source's own order, so the last key of one page is the `after` of the next. */
export interface KeyQuery {
  /** Absent: all the keys of the view. */
  readonly fanOut?: { readonly route: BoundRoute; readonly values: readonly string[] }
  readonly after?: Key
  readonly from?: Key
  readonly to?: Key
  readonly candidateKeys?: readonly Key[]
  readonly limit: number
}

/** Replaces wildcards, such as `select *`, with the columns that they select. */
export interface WildcardExpander {
  /** The `fragments` of the section's query, with the present columns. Undefined if it has no wildcard. */
  expand(view: View, section: QuerySection): Promise<readonly string[] | undefined>
  /** From now on, the database reads and checks `section` with `fragments`. */
  useExpansion(section: QuerySection, fragments: readonly string[]): void
}

/** The read side of a source database. */
export interface SourceDatabase {
  /** Absent if the columns of a table cannot change. */
  readonly wildcards?: WildcardExpander
  /** Reads from the primary, in one snapshot and with one value of `now`. */
  readSections(view: View, requests: readonly SectionRequest[]): Promise<SourceSnapshot>
  listKeys(view: View, query: KeyQuery): Promise<Key[]>
  estimateKeyCount(view: View, range?: Pick<KeyQuery, 'from' | 'to'>): Promise<number>
  getCurrentTime(): Promise<Date>
  /** The transactions that are writing to this database now. */
  listActiveTransactions(): Promise<TransactionToken[]>
  /** Those of `transactions` whose outcome a new read would not see yet. */
  filterInvisibleTransactions(transactions: readonly TransactionToken[]): Promise<TransactionToken[]>
}
