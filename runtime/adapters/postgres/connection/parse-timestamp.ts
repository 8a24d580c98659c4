import { END_OF_TIME_MS } from '../../../../actors/view/clock.ts'

/** The ISO date style. It captures the first three digits of the fraction, which truncates to milliseconds. */
const TIMESTAMP_PATTERN =
  /^(\d+)-(\d\d)-(\d\d) (\d\d):(\d\d):(\d\d)(?:\.(\d{1,3})\d*)?(?:([+-])(\d\d)(?::(\d\d))?(?::(\d\d))?)?( BC)?$/

/** The Gregorian calendar repeats after 400 years. */
const CYCLE_YEARS = 400
const CYCLE_MS = 146_097 * 86_400_000
const BASE_CYCLE = 5

/** A timestamp without a time zone is UTC. One beyond the range of a Date becomes `infinity`. */
export function parseTimestamp(text: string): Date {
  if (text === 'infinity') return new Date(END_OF_TIME_MS)
  if (text === '-infinity') return new Date(-END_OF_TIME_MS)
  const match = TIMESTAMP_PATTERN.exec(text)
  if (!match) throw new RangeError(`Timestamp "${text}" is not in the ISO date style.`)
  const getNumber = (group: number) => Number(match[group] ?? 0)
  const year = match[12] ? 1 - getNumber(1) : getNumber(1)
  // `Date.UTC` adds 1900 to the years 0 to 99, and overflows. So it is given the same year of another cycle.
  const cycleShift = Math.floor(year / CYCLE_YEARS) - BASE_CYCLE
  const localMs = Date.UTC(
    year - cycleShift * CYCLE_YEARS,
    getNumber(2) - 1,
    getNumber(3),
    getNumber(4),
    getNumber(5),
    getNumber(6),
    Number(match[7]?.padEnd(3, '0') ?? 0),
  )
  const offsetMs =
    (match[8] === '-' ? -1000 : 1000) * (getNumber(9) * 3600 + getNumber(10) * 60 + getNumber(11))
  return new Date(Math.min(localMs - offsetMs + cycleShift * CYCLE_MS, END_OF_TIME_MS))
}
