import type { ThorError } from '../../../actors/core/error.ts'

export const EXIT_CODES = {
  ok: 0,
  /** The command ran, but detected a problem or did not finish all of its work. */
  problemFound: 1,
  /** Invalid arguments, settings, views or source configuration. */
  invalidInput: 2,
  /** A server is unavailable. A retry may succeed. */
  unavailable: 3,
} as const

const RETRYABLE_ERROR_CODES = ['unreachable', 'unavailable', 'loading', 'internal']

export const getExitCode = ({ code }: ThorError): number =>
  RETRYABLE_ERROR_CODES.includes(code) ? EXIT_CODES.unavailable : EXIT_CODES.invalidInput

/** Aborts on SIGINT or SIGTERM. Repeated signals are ignored, because npm and the terminal may each send one. */
export function createShutdownSignal(): AbortSignal {
  const controller = new AbortController()
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => controller.abort())
  return controller.signal
}
