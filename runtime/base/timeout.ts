import type { Environment } from './environment.ts'

/**
 * Rejects with "<operation> timed out after <timeoutMs> ms." and aborts the signal given to `task`.
 * The timer is `env.sleep`, so that the simulation controls it.
 */
export async function withTimeout<T>(
  env: Environment,
  timeoutMs: number,
  operation: string,
  task: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const finished = new AbortController()
  const timedOut = new AbortController()
  const deadline = env.sleep(timeoutMs, finished.signal).then(() => {
    if (finished.signal.aborted) return undefined as never
    timedOut.abort(new Error(`${operation} timed out after ${timeoutMs} ms.`))
    throw timedOut.signal.reason
  })
  try {
    return await Promise.race([task(timedOut.signal), deadline])
  } finally {
    finished.abort(null)
  }
}

interface PollOptions {
  readonly deadlineMs: number
  readonly intervalMs: number
  readonly signal?: AbortSignal
}

/** Calls `isComplete` at least once. Returns false if the deadline passes, or `signal` aborts, before it holds. */
export async function pollUntil(
  env: Environment,
  { deadlineMs, intervalMs, signal }: PollOptions,
  isComplete: () => boolean | Promise<boolean>,
): Promise<boolean> {
  while (!(await isComplete())) {
    if (signal?.aborted || env.now() >= deadlineMs) return false
    await env.sleep(intervalMs, signal)
  }
  return true
}
