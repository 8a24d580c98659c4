import { getErrorMessage, ThorError } from '../../../actors/core/error.ts'
import { type Key, parseKey } from '../../../actors/core/key.ts'
import { KEY_SQL_TYPES, postgresDialect, quoteName, quoteTable } from '../../../actors/dialects/postgres.ts'
import { RebuildError } from '../../../actors/document/rebuild-error.ts'
import type { Route } from '../../../actors/view/route.ts'
import type { QuerySection, Row } from '../../../actors/view/section.ts'
import type { BatchQuery, Statement } from '../../../actors/view/sql-dialect.ts'
import type { View } from '../../../actors/view/view.ts'
import type {
  KeyQuery,
  SectionRequest,
  SourceDatabase,
  SourceSnapshot,
  SqlExecutor,
  WildcardExpander,
} from '../../ports/source-database.ts'
import type { Command, Connection, TextResult } from './connection/connection.ts'
import { RowDecoder } from './connection/row-decoder.ts'
import {
  DATA_EXCEPTION,
  hasSqlState,
  INSUFFICIENT_PRIVILEGE,
  SYNTAX_OR_ACCESS_ERROR,
} from './connection/sql-state.ts'
import { expandQuery } from './expand-query.ts'
import { filterInvisibleTransactions, listActiveTransactions } from './transactions.ts'

type FanOut = NonNullable<KeyQuery['fanOut']>

const toPreparedCommand = (text: string): Command => ({ text, values: [], isPrepared: true })

/** The relations that this transaction has read, whose files are newer than its snapshot. */
const REWRITTEN_RELATIONS_SQL = `select relation from pg_locks left join pg_class on pg_class.oid = relation
  where pid = pg_backend_pid() and locktype = 'relation' and relation >= 16384
    and pg_relation_filenode(relation) is distinct from nullif(relfilenode, 0)`

/** Any other section has a route for each table that it reads, or `thor check` rejects it. */
const mayReadUnwatchedTable = ({ section }: SectionRequest) =>
  section.refresh !== undefined || section.routes.length === 0

export class PostgresDatabase implements SourceDatabase {
  readonly #connection: Connection
  readonly #rowDecoder = new RowDecoder((text, values) => this.#runCommand({ text, values }))
  #expandedQueries = new WeakMap<QuerySection, BatchQuery>()
  #transactionSettings: readonly string[] = []

  constructor(connection: Connection) {
    this.#connection = connection
  }

  /** The same database, except that `executeAndRollBack` waits at most `timeoutMs` for a lock. */
  withLockTimeout(timeoutMs: number): PostgresDatabase {
    const database = new PostgresDatabase(this.#connection)
    database.#expandedQueries = this.#expandedQueries
    database.#transactionSettings = [`set local lock_timeout = ${timeoutMs}`]
    return database
  }

  readonly sql: SqlExecutor = async (text, values = []) =>
    this.#rowDecoder.decode(await this.#runCommand({ text, values }))

  readonly wildcards: WildcardExpander = {
    expand: (view, { query }) =>
      expandQuery((statements) => this.executeAndRollBack(statements), query, view.keyType),
    useExpansion: (section, fragments) =>
      void this.#expandedQueries.set(section, { ...section.query, fragments }),
  }

  /** The query that reads `section`, or that would if its definition were deployed now. */
  async getEffectiveQuery(view: View, section: QuerySection): Promise<BatchQuery> {
    const { query } = section
    return (
      this.#expandedQueries.get(section) ?? {
        ...query,
        fragments: (await this.wildcards.expand(view, section)) ?? query.fragments,
      }
    )
  }

  /** Runs statements in a transaction that is rolled back, and returns the rows of the last one. */
  async executeAndRollBack(statements: readonly string[]): ReturnType<SqlExecutor> {
    const texts = ['begin read write', ...this.#transactionSettings, ...statements, 'rollback']
    // A statement may embed a recorded expansion, which must not be able to end the transaction.
    const settled = await this.#connection.run(
      texts.map((text) => ({ text, values: [], isSingleStatement: true })),
    )
    const results = settled.map((result) => {
      if (result.status === 'rejected') throw result.reason
      return result.value
    })
    return this.#rowDecoder.decode(results.at(-2) as TextResult)
  }

  async readSections(view: View, requests: readonly SectionRequest[]): Promise<SourceSnapshot> {
    const tables = new Set(
      requests.flatMap(({ section }) => section.routes.map(({ table }) => quoteTable(table))),
    )
    const preamble = [
      toPreparedCommand('begin isolation level repeatable read read only'),
      // A snapshot taken before a table is rewritten sees it as empty, so the locks come first.
      ...(tables.size > 0
        ? [{ text: `lock table ${[...tables].join(', ')} in access share mode`, values: [] }]
        : []),
      toPreparedCommand('select now()'),
    ]
    const loads = requests.map(({ section, keys }) => ({
      ...postgresDialect.bindKeys(this.#expandedQueries.get(section) ?? section.query, view.keyType, keys),
      isPrepared: true,
    }))
    // Other tables may be read through functions, or without the privilege to lock them, so they are checked afterwards.
    const checks = requests.some(mayReadUnwatchedTable) ? [toPreparedCommand(REWRITTEN_RELATIONS_SQL)] : []
    const settled = await this.#connection.run([
      ...preamble,
      ...loads,
      ...checks,
      toPreparedCommand('commit'),
    ])

    const results = settled.map((result, index) => {
      if (result.status === 'fulfilled') return result.value
      const section = requests[index - preamble.length]?.section
      throw section ? this.#createLoadError(view, section, result.reason) : result.reason
    })
    if (checks.length > 0 && results.at(-2)?.rows.length) return this.readSections(view, requests)
    const timedResults = results.slice(preamble.length - 1, preamble.length + loads.length)
    const [clock, ...rows] = await Promise.all(timedResults.map((result) => this.#rowDecoder.decode(result)))
    const endTimesMs = timedResults.map(({ endedAtMs }) => endedAtMs)
    const durationsMs = requests.map(
      (_, index) => (endTimesMs[index + 1] as number) - (endTimesMs[index] as number),
    )
    return { now: clock?.[0]?.now as Date, rows: rows as unknown as Row[][], durationsMs }
  }

  #createLoadError(view: View, section: QuerySection, error: unknown): Error {
    // A function may read the table for only some keys, but none of them is at fault.
    if (hasSqlState(error, INSUFFICIENT_PRIVILEGE))
      return new ThorError('unsafe-source', `Section "${section.name}": ${getErrorMessage(error)}`)
    if (!this.#expandedQueries.has(section) || !hasSqlState(error, SYNTAX_OR_ACCESS_ERROR))
      return new RebuildError('load', section.name, error)
    const message = `${getErrorMessage(error)}. Section "${section.name}" selects the columns that existed when its definition was deployed. If they have changed, increase the version of view "${view.name}".`
    return new RebuildError('load', section.name, new Error(message, { cause: error }))
  }

  /** A value that the lookup's column cannot hold, such as a bigint too large for an integer, matches no key. */
  async listKeys(view: View, query: KeyQuery): Promise<Key[]> {
    try {
      return await this.#queryKeys(view, query)
    } catch (error) {
      if (!query.fanOut || !hasSqlState(error, DATA_EXCEPTION)) throw error
      const { route } = query.fanOut
      const values = await this.#filterBindableValues(view, query.fanOut)
      return this.#queryKeys(view, { ...query, fanOut: { route, values } })
    }
  }

  /** With `limit: 0` no row is read. So once the query has run with no values, only a value can make it fail. */
  async #filterBindableValues(view: View, { route, values }: FanOut): Promise<string[]> {
    const bindValues = (batch: string[]) =>
      this.#queryKeys(view, { fanOut: { route, values: batch }, limit: 0 })
    await bindValues([])
    const bindable: string[] = []
    for (const value of values) {
      try {
        await bindValues([value])
        bindable.push(value)
      } catch (error) {
        if (!hasSqlState(error, DATA_EXCEPTION)) throw error
      }
    }
    return bindable
  }

  async #queryKeys(view: View, { fanOut, after, from, to, candidateKeys, limit }: KeyQuery): Promise<Key[]> {
    const { text, values } = fanOut
      ? createLookupStatement(fanOut.route, fanOut.values)
      : createAllKeysStatement(view)
    const type = KEY_SQL_TYPES[view.keyType]
    const predicates = ['key is not null']
    if (after !== undefined) predicates.push(`key > $${values.push(after)}::${type}`)
    if (from !== undefined) predicates.push(`key >= $${values.push(from)}::${type}`)
    if (to !== undefined) predicates.push(`key <= $${values.push(to)}::${type}`)
    if (candidateKeys !== undefined) predicates.push(`key = any($${values.push(candidateKeys)}::${type}[])`)
    const { rows } = await this.#runCommand({
      text: `select distinct key from (${text}\n) as listed where ${predicates.join(' and ')} order by key limit $${values.push(limit)}`,
      values,
    })
    return rows.map(([key]) => parseKey(view.keyType, key))
  }

  async estimateKeyCount(view: View, { from, to }: Pick<KeyQuery, 'from' | 'to'> = {}): Promise<number> {
    const type = KEY_SQL_TYPES[view.keyType]
    const { rows } = await this.#runCommand({
      text: `explain (format json) select from (${createAllKeysStatement(view).text}) as listed
        where ($1::${type} is null or key >= $1) and ($2::${type} is null or key <= $2)`,
      values: [from ?? null, to ?? null],
    })
    return JSON.parse(rows[0]?.[0] as string)[0].Plan['Plan Rows']
  }

  async getCurrentTime(): Promise<Date> {
    const [row] = await this.sql('select now()')
    return row?.now as Date
  }

  filterInvisibleTransactions(transactions: readonly number[]): Promise<number[]> {
    return filterInvisibleTransactions((text) => this.#runCommand(toPreparedCommand(text)), transactions)
  }

  listActiveTransactions(): Promise<number[]> {
    return listActiveTransactions((text) => this.#runCommand(toPreparedCommand(text)))
  }

  async #runCommand(statement: Command): Promise<TextResult> {
    const [result] = (await this.#connection.run([statement])) as [PromiseSettledResult<TextResult>]
    if (result.status === 'rejected') throw result.reason
    return result.value
  }
}

function createAllKeysStatement(view: View): Statement {
  const { table, column } = view.root.routes[0] as Route
  return { text: `select ${quoteName(column)} as key from ${quoteTable(table)}`, values: [] }
}

function createLookupStatement({ lookup }: Route, values: readonly string[]): Statement {
  return postgresDialect.bindValues(lookup as BatchQuery, values)
}
