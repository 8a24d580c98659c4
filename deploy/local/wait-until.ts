import { setTimeout as sleep } from 'node:timers/promises'

export interface PollOptions {
  readonly timeoutMs?: number
  readonly intervalMs?: number
}

/** Polls `condition` until it is truthy. It does not depend on vitest, so scripts can use it. */
export async function waitUntil(
  condition: () => unknown,
  { timeoutMs = 180_000, intervalMs = 50 }: PollOptions = {},
): Promise<void> {
  const deadlineMs = performance.now() + timeoutMs
  while (!(await condition())) {
    if (performance.now() > deadlineMs)
      throw new Error(`Timed out after ${timeoutMs} ms waiting for ${condition}`)
    await sleep(intervalMs)
  }
}
