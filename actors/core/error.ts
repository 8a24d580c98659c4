/** REST responses and CLI output expose these values, so they must not be renamed. */
export type ThorErrorCode =
  | 'bad-config'
  | 'bad-cursor'
  | 'bad-key'
  | 'bad-request'
  | 'bad-schedule'
  | 'bad-setting'
  | 'bad-view'
  | 'conflict'
  | 'internal'
  | 'loading'
  | 'not-found'
  | 'not-kept'
  | 'other-site'
  | 'owed'
  | 'too-large'
  | 'too-many-entries'
  | 'too-many-keys'
  | 'too-many-pins'
  | 'unauthorized'
  | 'unavailable'
  | 'unknown-view'
  | 'unreachable'
  | 'unsafe-redis'
  | 'unsafe-source'
  | 'unsafe-store'
  | 'unsettled'

/** An error that the user or operator can correct. The message states the cause and the remedy. */
export class ThorError extends Error {
  override readonly name = 'ThorError'
  readonly code: ThorErrorCode

  constructor(code: ThorErrorCode, message: string, options?: ErrorOptions) {
    super(message, options)
    this.code = code
  }
}

export function getErrorMessage(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return getErrorMessage(error.errors[0])
  return error instanceof Error ? error.message : String(error)
}
