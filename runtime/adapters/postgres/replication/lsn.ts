/** Parses PostgreSQL's `high/low` hexadecimal notation for a position in the WAL. */
export const parseLsn = (text: string): bigint =>
  text.split('/').reduce((lsn, half) => (lsn << 32n) | BigInt(`0x${half}`), 0n)

export const formatLsn = (lsn: bigint): string =>
  `${(lsn >> 32n).toString(16)}/${BigInt.asUintN(32, lsn).toString(16)}`
