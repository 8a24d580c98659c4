import { vi } from 'vitest'

/** Long enough for MongoDB under CPU emulation. */
const DEFAULT_TIMEOUT_MS = 90_000
const POLL_INTERVAL_MS = 25

/** Retries `assertion` until it stops throwing, and returns its result. On timeout, throws its last error. */
export const waitUntil = (assertion, timeoutMs = DEFAULT_TIMEOUT_MS) =>
  vi.waitFor(assertion, { timeout: timeoutMs, interval: POLL_INTERVAL_MS })
