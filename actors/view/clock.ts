/** The root source's clock. Each call schedules a wake-up for the time at which its result changes. */
export interface Clock {
  reached(moment: Date): boolean
  /** True from `start` (inclusive) to `end` (exclusive). Null means unbounded. */
  within(start: Date | null, end: Date | null): boolean
}

/** The maximum value of a Date. An `infinity` timestamp is decoded as this, and schedules no wake-up. */
export const END_OF_TIME_MS = 8.64e15

export class WakeUpTrackingClock implements Clock {
  readonly #nowMs: number
  #validFromMs = -END_OF_TIME_MS
  #wakeAtMs = END_OF_TIME_MS

  constructor(now: Date) {
    this.#nowMs = now.getTime()
  }

  /** The latest moment that a previous call reached. Its result changes if the clock steps back before it. */
  get validFrom(): Date | undefined {
    return this.#validFromMs > -END_OF_TIME_MS ? new Date(this.#validFromMs) : undefined
  }

  /** The earliest time at which the result of a previous call changes. */
  get wakeAt(): Date | undefined {
    return this.#wakeAtMs < END_OF_TIME_MS ? new Date(this.#wakeAtMs) : undefined
  }

  reached(moment: Date): boolean {
    const momentMs = moment.getTime()
    if (Number.isNaN(momentMs)) throw new RangeError('clock.reached(): argument "moment" is an Invalid Date.')
    const isReached = momentMs <= this.#nowMs
    if (isReached) this.#validFromMs = Math.max(this.#validFromMs, momentMs)
    else this.#wakeAtMs = Math.min(this.#wakeAtMs, momentMs)
    return isReached
  }

  within(start: Date | null, end: Date | null): boolean {
    return (start === null || this.reached(start)) && (end === null || !this.reached(end))
  }
}
