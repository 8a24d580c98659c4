import { waitUntil } from '../../deploy/local/wait-until.ts'

export const RECOVERY_TIMEOUT_MS = 120_000

/** Retries `attempt` until it resolves, and returns its result. On timeout, throws its last error. */
export async function retryUntilSuccess<T>(
  attempt: () => Promise<T>,
  timeoutMs = RECOVERY_TIMEOUT_MS,
): Promise<T> {
  let result: T
  let lastError: unknown
  const succeeds = async () => {
    try {
      result = await attempt()
      return true
    } catch (error) {
      lastError = error
      return false
    }
  }
  await waitUntil(succeeds, { timeoutMs }).catch(() => Promise.reject(lastError))
  return result
}
