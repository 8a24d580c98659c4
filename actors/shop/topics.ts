import { z } from 'zod'
import { inbox, topic } from '../index.ts'

/** A JSON number above 2^53 is decoded as a string of its digits. */
const int64 = z.union([z.int(), z.string().regex(/^\d+$/)]).transform((value) => BigInt(value))

/** Published by the review service after it commits a review. It identifies the product and carries no data. */
export const reviewsWritten = topic('reviews.written', z.object({ productNo: int64 }))

/** The order service exposes no database, so its running totals are available only as messages. */
export const orderTotals = topic(
  'orders.totals',
  z.object({ productNo: int64, version: int64, count: z.int().min(0) }),
)

export const orderInbox = inbox(orderTotals, {
  key: ({ productNo }) => productNo,
  version: ({ version }) => version,
})
