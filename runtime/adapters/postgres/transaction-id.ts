import { toKey } from '../../../actors/core/key.ts'

/** A `TransactionToken` of PostgreSQL is the low 32 bits of the id, which is all that the WAL and `pg_locks` hold. */
export const truncateTransactionId = (id: string): number => Number(BigInt.asUintN(32, BigInt(id)))

/** Whether `id` is at or after `other`, in the circular order of 32-bit ids. */
export const isAtOrAfter = (id: number, other: number): boolean => ((id - other) | 0) >= 0

export function parseTransactionId(id: unknown): number {
  const integer = toKey('integer', id)
  if (integer !== undefined) return truncateTransactionId(integer)
  throw new Error(
    `The "transaction" of a decoded change is ${JSON.stringify(String(id))}; expected an integer or "visible".`,
  )
}
