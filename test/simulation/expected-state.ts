import type { Tables } from './view.ts'

/** The correct state of a product at one instant. Its fields have values even while it is not live. */
export interface ExpectedState {
  readonly live: boolean
  readonly name: string | undefined
  readonly shop: string | undefined
  /** Undefined if it cannot be computed. */
  readonly price: string | undefined
  readonly stars: number | null
}

export const FIELDS_BY_OUTPUT = { cards: ['name', 'shop', 'price', 'stars'], offers: ['price'] }
/** Only the fault that corrupts a document writes this. */
export const CORRUPTED_VALUE = 'corrupted'

/** The test oracle. It reads the rows directly and shares no code with the view or the engine. */
export function computeExpectedState(catalog: Tables, community: Tables, no: number, nowMs: number) {
  const row = catalog.product.get(no)
  const seller = row && catalog.seller.get(row.seller)
  const coupon = catalog.coupon.get(no)
  const { amount } = catalog.price.get(no)
  const discount = coupon && nowMs < coupon.endsAt ? coupon.off : 0
  return {
    live: Boolean(row?.selling && !seller.suspended && row.opensAt <= nowMs && nowMs < row.closesAt),
    name: row?.name,
    shop: seller?.name,
    price: amount < 0 ? undefined : `${amount} less ${discount}`,
    stars: community.rating.get(no)?.stars ?? null,
  } satisfies ExpectedState
}
