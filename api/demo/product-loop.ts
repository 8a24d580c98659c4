import { ThorError } from '../../actors/core/error.ts'
import { RESERVED_PRODUCTS, type ShopDatabases } from './generator.ts'

export interface SimulationOptions {
  readonly random: () => number
  /** Resolves early when the signal aborts. */
  readonly sleep: (ms: number, signal: AbortSignal) => Promise<void>
  readonly signal: AbortSignal
  /** The mean rate, excluding the execution time of the statements. */
  readonly changesPerSecond: number
}

export type RandomPicker = <T>(choices: readonly T[]) => T

/** Calls `changeProduct` with a random unreserved product, repeatedly, until `signal` aborts. */
export async function runProductLoop(
  databases: ShopDatabases,
  { random, sleep, signal, changesPerSecond }: SimulationOptions,
  changeProduct: (productNo: number, pickRandom: RandomPicker) => Promise<void>,
): Promise<void> {
  if (!(changesPerSecond > 0)) {
    throw new ThorError(
      'bad-setting',
      `Option "changesPerSecond" must be greater than 0; received ${changesPerSecond}.`,
    )
  }
  const pickRandom: RandomPicker = (choices) =>
    choices[Math.floor(random() * choices.length)] as (typeof choices)[number]
  const [row] = await databases.catalog('select max(product_no)::text as last from product')
  const productCount = Number(row?.last) - RESERVED_PRODUCTS
  while (!signal.aborted) {
    // Skewed, so that a few hot products receive most of the changes.
    if (productCount > 0)
      await changeProduct(RESERVED_PRODUCTS + 1 + Math.floor(productCount * random() ** 3), pickRandom)
    await sleep((2000 * random()) / changesPerSecond, signal)
  }
}
