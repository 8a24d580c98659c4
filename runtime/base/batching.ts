import type { Environment } from './environment.ts'

export function* splitIntoChunks<T>(items: readonly T[], chunkSize: number): Generator<T[]> {
  for (let start = 0; start < items.length; start += chunkSize) yield items.slice(start, start + chunkSize)
}

/** Splits `items` into chunks of at most `maxWeight`. A heavier item gets a chunk of its own. */
export function* splitByWeight<T>(
  items: Iterable<T>,
  maxWeight: number,
  getWeight: (item: T) => number,
): Generator<T[]> {
  let chunk: T[] = []
  let chunkWeight = 0
  for (const item of items) {
    const weight = getWeight(item)
    if (chunkWeight + weight > maxWeight && chunk.length > 0) {
      yield chunk
      chunk = []
      chunkWeight = 0
    }
    chunk.push(item)
    chunkWeight += weight
  }
  if (chunk.length > 0) yield chunk
}

/** Returns a function whose calls in one tick of the event loop share one call of `handleBatch`. */
export function batchPerTick<T>(
  env: Environment,
  handleBatch: (items: readonly T[]) => Promise<void>,
): (items: readonly T[]) => Promise<void> {
  let pendingItems: T[] = []
  let pendingResult: Promise<void> | undefined
  return (items) => {
    pendingItems.push(...items)
    pendingResult ??= env.sleep(0).then(() => {
      const batch = pendingItems
      pendingItems = []
      pendingResult = undefined
      return handleBatch(batch)
    })
    return pendingResult
  }
}

/**
 * Runs `attempt` on `items` and, if it fails, on each half, until each failing item is alone.
 * `throwIfOutage` ends the search when the failure does not depend on the items.
 */
export async function bisectFailures<T>(
  items: readonly T[],
  attempt: (items: readonly T[]) => Promise<void>,
  throwIfOutage: (error: unknown) => unknown,
  onItemFailure: (item: T, error: unknown) => void,
): Promise<void> {
  try {
    await attempt(items)
  } catch (error) {
    await throwIfOutage(error)
    if (items.length === 1) return onItemFailure(items[0] as T, error)
    for (const half of splitIntoChunks(items, Math.ceil(items.length / 2)))
      await bisectFailures(half, attempt, throwIfOutage, onItemFailure)
  }
}
