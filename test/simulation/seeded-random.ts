import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64'
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus'

/** The only source of randomness in a run, so that the seed determines the whole run. */
export class SeededRandom {
  readonly #generator: ReturnType<typeof xoroshiro128plus>

  constructor(seed: number) {
    this.#generator = xoroshiro128plus(seed)
    // Without a jump, the first outputs of consecutive seeds are nearly equal.
    this.#generator.jump()
  }

  /** Uniform in [min, max). */
  nextFloat(min = 0, max = 1): number {
    return min + uniformFloat64(this.#generator) * (max - min)
  }

  /** Uniform in [min, max]. */
  nextInteger(min: number, max: number): number {
    return Math.floor(this.nextFloat(min, max + 1))
  }

  nextBoolean(probability: number): boolean {
    return probability > 0 && this.nextFloat() < probability
  }

  /** Returns undefined if `items` is empty. */
  pick<T>(items: readonly T[]): T {
    return items[this.nextInteger(0, items.length - 1)]
  }

  shuffle<T>(items: readonly T[]): T[] {
    const remaining = [...items]
    return items.flatMap(() => remaining.splice(this.nextInteger(0, remaining.length - 1), 1))
  }
}
