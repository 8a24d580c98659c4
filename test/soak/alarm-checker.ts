import assert from 'node:assert/strict'
import { createReadStream } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { isDeepStrictEqual } from 'node:util'
import type { AlarmPattern } from './fault.ts'

const matchesPattern = (entry, pattern: AlarmPattern) =>
  Object.entries(pattern).every(([name, value]) => isDeepStrictEqual(entry[name], value))

/** Compares the alarms in the logs of the processes with those that the current fault must raise. */
export class AlarmChecker {
  expectedAlarmCount = 0
  readonly falseAlarms: string[] = []
  /** By log file: the number of bytes that have been checked. */
  readonly #offsets: Map<string, number>
  #faultName = 'start-up'
  #expected: readonly AlarmPattern[] = []
  #missing: readonly AlarmPattern[] = []

  constructor(logFiles: readonly string[]) {
    this.#offsets = new Map(logFiles.map((logFile) => [logFile, 0]))
  }

  /** Attributes every later alarm to this fault. */
  async beginFault(name: string, expected: readonly AlarmPattern[] = []): Promise<void> {
    await this.checkNewAlarms()
    this.#faultName = name
    this.#expected = this.#missing = expected
  }

  async assertExpectedAlarmsRaised(): Promise<void> {
    await this.checkNewAlarms()
    assert(this.#missing.length === 0, `No process raised the alarms ${JSON.stringify(this.#missing)}.`)
  }

  async checkNewAlarms(): Promise<void> {
    for (const line of await this.#readNewLines()) {
      if (!line.includes('"alarm":')) continue
      const entry = JSON.parse(line)
      this.#missing = this.#missing.filter((pattern) => !matchesPattern(entry, pattern))
      if (this.#expected.some((pattern) => matchesPattern(entry, pattern))) this.expectedAlarmCount++
      else this.falseAlarms.push(`during or after "${this.#faultName}": ${line}`)
    }
  }

  async #readNewLines(): Promise<string[]> {
    const texts = []
    for (const [logFile, start] of this.#offsets) {
      const bytes = await buffer(createReadStream(logFile, { start }))
      const completeLength = bytes.lastIndexOf('\n') + 1
      this.#offsets.set(logFile, start + completeLength)
      texts.push(bytes.toString('utf8', 0, completeLength))
    }
    return texts.join('').split('\n')
  }
}
