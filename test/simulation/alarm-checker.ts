/** The fields of a log entry that raises an alarm. */
export interface Alarm {
  readonly alarm: string
  readonly stream?: string
  readonly keys?: readonly string[]
}

/** Knows which alarms have a cause in the run so far. */
export class AlarmChecker {
  /** The streams that have lost changes. */
  readonly interruptedStreams = new Set<string>()
  /** The keys whose documents were made wrong in a way that only an audit can detect. */
  readonly driftedKeys = new Set<string>()
  hasClockJumped = false

  hasCause({ alarm, stream, keys }: Alarm): boolean {
    switch (alarm) {
      case 'lost-changes':
        return this.interruptedStreams.has(stream)
      case 'drift':
        // The alarm of a full audit lists no keys.
        return this.driftedKeys.size > 0 && this.driftedKeys.isSupersetOf(new Set(keys))
      case 'clock-step':
        return this.hasClockJumped
      default:
        // `findViolation` checks the cause of each dead letter.
        return alarm === 'dead-letter'
    }
  }
}
