import type { KeyType } from '../../../../actors/core/key.ts'

/** Returns the type of view key that a column can hold, given its type as `format_type` prints it. */
export function getKeyType(sqlType: string): KeyType | undefined {
  if (/^(smallint|integer|bigint|numeric\(\d+,0\))$/.test(sqlType)) return 'integer'
  if (/^(text|character varying(\(\d+\))?)$/.test(sqlType)) return 'text'
  return sqlType === 'uuid' ? 'uuid' : undefined
}
