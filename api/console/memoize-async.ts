/** Calls `create` on first use and caches the promise. A rejection is not cached, so the next call retries. */
export function memoizeAsync<T>(create: () => Promise<T>): () => Promise<T> {
  let cached: Promise<T> | undefined
  return () => {
    cached ??= create().catch((error) => {
      cached = undefined
      throw error
    })
    return cached
  }
}
