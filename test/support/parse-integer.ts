import { InvalidArgumentError } from 'commander'

/** Parses a command-line option. Commander adds the option's name and value to the error. */
export function parseInteger(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text)
  throw new InvalidArgumentError('Expected a non-negative integer of at most 9 digits.')
}
