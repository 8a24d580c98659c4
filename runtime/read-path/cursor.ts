import { z } from 'zod'
import { ThorError } from '../../actors/core/error.ts'
import { fitsInt64, type Key, type KeyType, parseKey, quoteValue } from '../../actors/core/key.ts'
import type { Scalar } from '../../actors/view/declared-query.ts'

/** A document's position in an index: the values of the query's sort fields, and the key. */
export interface IndexPosition {
  readonly values: readonly Scalar[]
  readonly key: Key
}

/** Accepts only scalars, so a cursor cannot inject a query operator. */
const taggedScalarSchema = z.union([
  z.union([z.string(), z.boolean(), z.null()]),
  z.tuple([z.literal('number'), z.string()]).transform(([, text]) => Number(text)),
  z
    .tuple([z.literal('bigint'), z.string().regex(/^-?\d{1,19}$/)])
    .transform(([, text]) => BigInt(text))
    .refine(fitsInt64),
  z
    .tuple([z.literal('date'), z.int()])
    .transform(([, timeMs]) => new Date(timeMs))
    .pipe(z.date()),
])

function toTaggedScalar(value: Scalar): unknown {
  if (value instanceof Date) return ['date', value.getTime()]
  return typeof value === 'number' || typeof value === 'bigint' ? [typeof value, String(value)] : value
}

export function encodeCursor({ key, values }: IndexPosition): string {
  return Buffer.from(JSON.stringify([key, ...values.map(toTaggedScalar)])).toString('base64url')
}

/** `valueCounts` are the numbers of values that the cursor may have. */
export function decodeCursor(cursor: string, keyType: KeyType, ...valueCounts: number[]): IndexPosition {
  try {
    const [key, ...values] = JSON.parse(Buffer.from(cursor, 'base64url').toString())
    return {
      key: parseKey(keyType, key),
      values: z
        .array(taggedScalarSchema)
        .refine(({ length }) => valueCounts.includes(length))
        .parse(values),
    }
  } catch {
    throw new ThorError(
      'bad-cursor',
      `Parameter "after" is ${quoteValue(cursor)}; expected the "next" value of an earlier page of this query.`,
    )
  }
}
