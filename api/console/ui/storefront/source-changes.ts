import type { ProductCard } from '../../../../actors/shop/product.ts'
import type { ActorInspection } from '../../../../runtime/inspection/actor-inspector.ts'
import { encodeUrl, getJson, postJson, type Serialized, sendRequest } from '../api-client.ts'
import { pluralize } from '../format.ts'

const UPDATE_TIMEOUT_MS = 10_000

export const CARDS_URL = `v1/products?keys=${[1, 5, 9, 13, 17, 21, 26, 30, 34, 38, 41, 46]}`

export type Card = Serialized<ProductCard> & { readonly key: string }

export interface ChangeResult {
  readonly text: string
  /** From sending the change until the display API returned it for every affected card. */
  readonly latencyMs: number
  readonly keys: readonly string[]
  readonly coalescing?: { readonly changes: number; readonly signals: number; readonly rebuilds: number }
}

export const formatWon = (amount: number) => `₩${amount.toLocaleString('en')}`

/** Polls the display API until `isUpdated` holds for every affected card. */
async function waitForUpdate(
  startedAtMs: number,
  isAffected: (card: Card) => boolean,
  isUpdated: (card: Card) => boolean,
) {
  const deadlineMs = performance.now() + UPDATE_TIMEOUT_MS
  while (performance.now() < deadlineMs) {
    const cards = (await getJson<{ items: Card[] }>(CARDS_URL)).items.filter(isAffected)
    if (cards.every(isUpdated))
      return { latencyMs: performance.now() - startedAtMs, keys: cards.map(({ key }) => key) }
  }
  throw new Error(`The card did not show the change within ${UPDATE_TIMEOUT_MS / 1000} s.`)
}

const hasSameKey = (card: Card) => (other: Card) => other.key === card.key

export async function changePrice(card: Card, sale: number): Promise<ChangeResult> {
  const startedAtMs = performance.now()
  await sendRequest('PUT', encodeUrl`demo/products/${card.key}/price`, { sale })
  const update = await waitForUpdate(startedAtMs, hasSameKey(card), ({ price }) => price?.sale === sale)
  return { ...update, text: `Product ${card.key} sells at ${formatWon(sale)}` }
}

export async function startCoupon(card: Card): Promise<ChangeResult> {
  const startedAtMs = performance.now()
  const { coupon } = await postJson<{ coupon: number }>(encodeUrl`demo/products/${card.key}/coupon`)
  const update = await waitForUpdate(
    startedAtMs,
    hasSameKey(card),
    ({ price }) => price?.coupon?.no === coupon,
  )
  return { ...update, text: `Product ${card.key} has a coupon, which will end by itself` }
}

export async function renameSeller({ seller }: Card, newName: string): Promise<ChangeResult> {
  const startedAtMs = performance.now()
  const url = encodeUrl`demo/sellers/${seller?.no ?? ''}/name`
  const { name } = await sendRequest<{ name: string }>('PUT', url, { name: newName })
  const update = await waitForUpdate(
    startedAtMs,
    (card) => card.seller?.no === seller?.no,
    (card) => card.seller?.name === name,
  )
  return { ...update, text: `One seller row reached ${pluralize(update.keys.length, 'card')} here` }
}

export async function startFlashSale(card: Card): Promise<ChangeResult> {
  const getSignalCounts = async () =>
    (await getJson<ActorInspection>(encodeUrl`ops/actors/product/${card.key}`)).signals
  const before = await getSignalCounts()
  const startedAtMs = performance.now()
  const { sale, changes } = await postJson<{ sale: number; changes: number }>(
    encodeUrl`demo/products/${card.key}/flash-sale`,
  )
  const update = await waitForUpdate(startedAtMs, hasSameKey(card), ({ price }) => price?.sale === sale)
  const after = await getSignalCounts()
  const signals = after.received - before.received
  const rebuilds = signals - (after.coalesced - before.coalesced)
  return {
    ...update,
    text: `The sale price of product ${card.key} fell to ${formatWon(sale)}`,
    coalescing: { changes, signals, rebuilds },
  }
}
