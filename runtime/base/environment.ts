export interface Logger {
  info(fields: object, message: string): void
  warn(fields: object, message: string): void
  error(fields: object, message: string): void
}

/** The only source of time, randomness and logging outside the adapters, so that a seeded simulation is repeatable. */
export interface Environment {
  /** Milliseconds since the Unix epoch. */
  now(): number
  /** Resolves early, and never rejects, if `signal` aborts. Zero yields for one tick of the event loop. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>
  random(): number
  /** Unique across all processes and restarts. */
  generateId(): string
  readonly log: Logger
}
