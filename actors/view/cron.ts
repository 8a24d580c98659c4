import { Cron } from 'croner'
import { getErrorMessage, ThorError } from '../core/error.ts'

/** Returns a function that maps a time to the next scheduled time after it, both in epoch milliseconds. */
export function parseCron(subject: string, expression: string): (afterMs: number) => number {
  try {
    const cron = new Cron(expression, { timezone: 'UTC' })
    if (!cron.getPattern() || !cron.nextRun(new Date(0)))
      throw new Error('The expression has no recurring run time.')
    return (afterMs) => cron.nextRun(new Date(afterMs))?.getTime() ?? Number.POSITIVE_INFINITY
  } catch (error) {
    throw new ThorError(
      'bad-schedule',
      `${subject} must be a cron expression such as "0 3 * * *"; received "${expression}". ${getErrorMessage(error)}`,
    )
  }
}
