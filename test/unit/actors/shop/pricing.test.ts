import * as fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { computeBestPrice } from '../../../../actors/shop/pricing.ts'
import { WakeUpTrackingClock } from '../../../../actors/view/clock.ts'

const atHour = (hour) => new Date(hour * 3_600_000)
const NOW = atHour(12)
const offer = { no: 1, name: '할인', startsAt: null, endsAt: null }
const createCouponFactory = (kind) => (value, overrides) => ({
  ...offer,
  kind,
  value,
  maxDiscount: null,
  minSpend: 0,
  ...overrides,
})
const createRateCoupon = createCouponFactory('rate')
const createAmountCoupon = createCouponFactory('amount')
const createPromotion = (percent, overrides) => ({ ...offer, percent, ...overrides })

function computePrice(
  { sale = 30_000, list = null, coupons = [], promotions = [] },
  clock = new WakeUpTrackingClock(NOW),
) {
  return computeBestPrice({ basePrice: { sale, list }, coupons, promotions }, clock)
}

describe('the final price', () => {
  test.each([
    ['no offer', {}, 30_000],
    ['a rate coupon', { coupons: [createRateCoupon(10)] }, 27_000],
    ['an amount coupon', { coupons: [createAmountCoupon(2000)] }, 28_000],
    ['a cap', { coupons: [createRateCoupon(50, { maxDiscount: 5000 })] }, 25_000],
    ['a minimum spend just met', { coupons: [createAmountCoupon(2000, { minSpend: 30_000 })] }, 28_000],
    ['a minimum spend just missed', { coupons: [createAmountCoupon(2000, { minSpend: 30_001 })] }, 30_000],
    [
      'the best coupon after caps',
      {
        coupons: [
          createRateCoupon(50, { maxDiscount: 1000 }),
          createAmountCoupon(4000),
          createRateCoupon(10),
        ],
      },
      26_000,
    ],
    ['a rate rounded down to 10 won', { sale: 12_345, coupons: [createRateCoupon(7)] }, 11_485],
    ['a coupon worth more than the product', { sale: 1500, coupons: [createAmountCoupon(2000)] }, 0],
    ['the best promotion', { promotions: [createPromotion(10), createPromotion(20)] }, 24_000],
    [
      'a coupon after a promotion',
      { promotions: [createPromotion(20)], coupons: [createRateCoupon(10)] },
      21_600,
    ],
    [
      'a promotion that falls below the minimum spend',
      { promotions: [createPromotion(20)], coupons: [createAmountCoupon(2000, { minSpend: 25_000 })] },
      24_000,
    ],
    ['a coupon that starts now', { coupons: [createRateCoupon(10, { startsAt: NOW })] }, 27_000],
    ['a coupon that ends now', { coupons: [createRateCoupon(10, { endsAt: NOW })] }, 30_000],
    ['a promotion yet to start', { promotions: [createPromotion(10, { startsAt: atHour(13) })] }, 30_000],
  ])('with %s', (_, inputs, final) => {
    expect(computePrice(inputs).final).toBe(final)
  })

  test('is null without a price row', () => {
    expect(
      computeBestPrice(
        { basePrice: null, coupons: [createRateCoupon(10)], promotions: [] },
        new WakeUpTrackingClock(NOW),
      ),
    ).toBeNull()
  })

  test('selects the first of equal coupons', () => {
    const coupons = [createAmountCoupon(3000, { no: 4 }), createRateCoupon(10, { no: 5 })]
    expect(computePrice({ coupons }).coupon).toEqual({ no: 4, name: '할인', amount: 3000, endsAt: null })
  })

  test('never overstates the saving', () => {
    expect(computePrice({ list: 36_000 })).toMatchObject({ list: 36_000, percentOff: 16 })
    expect(computePrice({ list: 20_000 })).toMatchObject({ list: 30_000, percentOff: 0 })
    expect(computePrice({ sale: 0 })).toMatchObject({ final: 0, percentOff: 0 })
  })
})

describe('for any offers', () => {
  const won = fc.integer({ min: 1, max: 100_000 })
  const percent = fc.integer({ min: 1, max: 100 })
  const moment = fc.option(fc.integer({ min: 8, max: 18 }).map(atHour))
  const period = { startsAt: moment, endsAt: moment }
  const terms = fc.record({ ...period, maxDiscount: fc.option(won), minSpend: fc.nat(50_000) })
  const inputs = fc.record({
    sale: fc.oneof(won, fc.nat()),
    coupons: fc.array(
      fc.oneof(
        fc.tuple(percent, terms).map((args) => createRateCoupon(...args)),
        fc.tuple(won, terms).map((args) => createAmountCoupon(...args)),
      ),
    ),
    promotions: fc.array(fc.tuple(percent, fc.record(period)).map((args) => createPromotion(...args))),
  })
  const assertProperty = (predicate) => fc.assert(fc.property(inputs, predicate), { seed: 1, numRuns: 500 })

  test('the price is a non-negative integer, and equals the sale price less the discounts', async () => {
    await assertProperty((input) => {
      const { final, promotion, coupon } = computePrice(input)
      expect(Number.isInteger(final) && final >= 0).toBe(true)
      expect(final + (promotion?.amount ?? 0) + (coupon?.amount ?? 0)).toBe(input.sale)
    })
  })

  test('the price with all coupons equals the lowest price with a single coupon', async () => {
    await assertProperty((input) => {
      const singleCouponPrices = [[], ...input.coupons.map((coupon) => [coupon])].map(
        (coupons) => computePrice({ ...input, coupons }).final,
      )
      expect(computePrice(input).final).toBe(Math.min(...singleCouponPrices))
    })
  })

  test('the price is constant until the wake-up', async () => {
    await assertProperty((input) => {
      const clock = new WakeUpTrackingClock(NOW)
      const price = computePrice(input, clock)
      for (let hour = 13; atHour(hour) < (clock.wakeAt ?? atHour(20)); hour++) {
        expect(computePrice(input, new WakeUpTrackingClock(atHour(hour)))).toEqual(price)
      }
    })
  })
})
