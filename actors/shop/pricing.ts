import type { Clock } from '../index.ts'

interface Offer {
  readonly no: number
  readonly name: string
  readonly startsAt: Date | null
  readonly endsAt: Date | null
}

export interface Promotion extends Offer {
  readonly percent: number
}

export interface Coupon extends Offer {
  readonly kind: 'rate' | 'amount'
  /** A percentage for a rate, and won for an amount. */
  readonly value: number
  readonly maxDiscount: number | null
  readonly minSpend: number
}

export interface Discount {
  no: number
  name: string
  amount: number
  endsAt: Date | null
}

/** All amounts are integers, in won. */
export interface Price {
  /** The strikethrough price. Never less than `sale`. */
  list: number
  sale: number
  final: number
  /** The discount from `list` to `final`, rounded down so that it is never overstated. */
  percentOff: number
  promotion: Discount | null
  coupon: Discount | null
}

export interface PriceInputs {
  readonly basePrice: { readonly sale: number; readonly list: number | null } | null
  readonly promotions: readonly Promotion[]
  readonly coupons: readonly Coupon[]
}

const ROUNDING_WON = 10

/** Applies the best promotion to the sale price, then the best coupon to the result. */
export function computeBestPrice(
  { basePrice, promotions, coupons }: PriceInputs,
  clock: Clock,
): Price | null {
  if (!basePrice) return null
  const { sale } = basePrice
  const promotion = findBestDiscount(promotions, clock, ({ percent }) => getRateDiscount(sale, percent))
  const promotionPrice = sale - (promotion?.amount ?? 0)
  const coupon = findBestDiscount(coupons, clock, (offer) => getCouponDiscount(offer, promotionPrice))
  const final = promotionPrice - (coupon?.amount ?? 0)
  const list = Math.max(basePrice.list ?? sale, sale)
  return { list, sale, final, percentOff: getPercentOff(list, final), promotion, coupon }
}

function getPercentOff(listPrice: number, finalPrice: number): number {
  return listPrice === 0 ? 0 : Math.floor(((listPrice - finalPrice) * 100) / listPrice)
}

/** On a tie, the first offer wins. */
function findBestDiscount<O extends Offer>(
  offers: readonly O[],
  clock: Clock,
  getAmount: (offer: O) => number,
): Discount | null {
  let best: Discount | null = null
  for (const offer of offers) {
    const amount = getAmount(offer)
    // Call the clock last, so that an offer that is no better than `best` schedules no wake-up.
    if (amount > (best?.amount ?? 0) && clock.within(offer.startsAt, offer.endsAt)) {
      best = { no: offer.no, name: offer.name, amount, endsAt: offer.endsAt }
    }
  }
  return best
}

function getCouponDiscount({ kind, value, maxDiscount, minSpend }: Coupon, price: number): number {
  if (price < minSpend) return 0
  return Math.min(kind === 'rate' ? getRateDiscount(price, value) : value, maxDiscount ?? price, price)
}

function getRateDiscount(price: number, percent: number): number {
  return Math.floor((price * percent) / (100 * ROUNDING_WON)) * ROUNDING_WON
}
