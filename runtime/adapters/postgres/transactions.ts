import type { SqlExecutor, TransactionToken } from '../../ports/source-database.ts'
import type { TextResult } from './connection/connection.ts'
import { isAtOrAfter, truncateTransactionId } from './transaction-id.ts'

type RunQuery = (text: string) => Promise<TextResult>

/** Each writing transaction locks its own id. A prepared one has no session. */
const ACTIVE_TRANSACTIONS_SQL = `pg_locks left join pg_stat_activity using (pid)
    left join pg_prepared_xacts prepared on prepared.transaction = transactionid
  where locktype = 'transactionid' and mode = 'ExclusiveLock' and granted`

export async function filterInvisibleTransactions(
  runQuery: RunQuery,
  transactions: readonly number[],
): Promise<number[]> {
  const { rows } = await runQuery('select pg_current_snapshot()')
  const [, xmax, xipList] = String(rows[0]?.[0]).split(':') as [string, string, string]
  const inProgress = new Set(xipList.split(',').filter(Boolean).map(truncateTransactionId))
  const firstUnassigned = truncateTransactionId(xmax)
  const candidates = transactions.filter((id) => inProgress.has(id) || isAtOrAfter(id, firstUnassigned))
  if (candidates.length === 0) return []
  // Ids wrap around, so an old one can look like a future one. A transaction is visible before it releases its lock.
  const active = new Set(await listActiveTransactions(runQuery))
  return candidates.filter((id) => active.has(id))
}

export async function listActiveTransactions(runQuery: RunQuery): Promise<number[]> {
  const { rows } = await runQuery(`select transactionid from ${ACTIVE_TRANSACTIONS_SQL}
    and coalesce(datname, prepared.database, current_database()) = current_database()`)
  return rows.map(([id]) => Number(id))
}

/** Oldest first. A session's start time is hidden from other roles, unless they have `pg_read_all_stats`. */
export async function describeTransactions(
  sql: SqlExecutor,
  transactions?: readonly TransactionToken[],
): Promise<string[]> {
  const rows = await sql(
    `select format('transaction %s (%s)', transactionid, concat_ws(', ',
        'pid ' || pid, 'prepared as ' || quote_literal(gid), 'user ' || coalesce(usename, prepared.owner),
        'database ' || coalesce(datname, prepared.database),
        'open since ' || to_char(coalesce(xact_start, prepared.prepared), 'YYYY-MM-DD"T"HH24:MI:SS"Z"'))) as description
      from ${ACTIVE_TRANSACTIONS_SQL} and ($1::xid[] is null or transactionid = any($1))
      order by age(transactionid) desc`,
    [transactions ?? null],
  )
  return rows.map(({ description }) => String(description))
}
