import { pino } from 'pino'

/** Writes JSON lines to stdout. */
export const createLogger = (level: string) =>
  pino({
    level,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
  })
