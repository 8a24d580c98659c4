export const OUTAGE_RANGE_MS = [500, 5000]
export const NO_DURATION = [0, 0]

/** Fields of an alarm's log entry, such as `{ alarm: 'drift', keys: ['19'] }`. */
export type AlarmPattern = Readonly<Record<string, unknown>>

export interface Fault {
  readonly name: string
  readonly durationRangeMs: readonly number[]
  /** Each must be raised. Any other alarm is a false alarm. */
  readonly expectedAlarms?: readonly AlarmPattern[]
  /** Its recovery rebuilds documents that did not change, which would mask an update that an earlier fault lost. */
  readonly startsSweep?: boolean
  /** Returns a function that ends the fault. Either one rejects if Thor's response is wrong. */
  inject(): Promise<() => unknown>
}
