import { getErrorMessage } from '../core/error.ts'

/** `load` names a section or a source, `compute` a derived value, and `write` an output. */
export type RebuildPhase = 'load' | 'compute' | 'write'

/** A failure that affects one key only. */
export class RebuildError extends Error {
  readonly phase: RebuildPhase
  /** Name of the section, source, derived value or output that failed. */
  readonly subject: string
  /** The wake-up that the build had requested before it failed. */
  readonly wakeAt: Date | undefined

  constructor(phase: RebuildPhase, subject: string, cause: unknown, wakeAt?: Date) {
    super(getErrorMessage(cause), { cause })
    this.phase = phase
    this.subject = subject
    this.wakeAt = wakeAt
  }

  /** The stored form, `Failure.cause`. */
  get failedStage(): string {
    return `${this.phase}:${this.subject}`
  }
}
