import { onTestFinished } from 'vitest'
import { DEFAULT_OPTIONS } from '../../runtime/base/options.ts'
import { createMemoryPorts } from '../../runtime/process/profiles/embedded.ts'
import { createServices } from '../../runtime/process/services.ts'
import { silentEnvironment } from './silent-environment.ts'

/** The services of one process on in-memory adapters, with no role running. `ports` replaces adapters. */
export function createMemoryServices({
  env = silentEnvironment,
  views = [],
  options = {},
  signal = AbortSignal.abort(),
  ...ports
} = {}) {
  return createServices(
    { ...createMemoryPorts(env), ...ports },
    views,
    { ...DEFAULT_OPTIONS, ...options },
    ['worker'],
    signal,
  )
}

/** Aborts when the current test finishes. */
export function createTestSignal() {
  const controller = new AbortController()
  onTestFinished(() => controller.abort())
  return controller.signal
}

/** An environment whose clock moves only when the test sets `nowMs`. */
export function createManualClock(nowMs = 0) {
  const env = { ...silentEnvironment, nowMs, now: () => env.nowMs }
  return env
}
