import { END_OF_TIME_MS } from '../../actors/view/clock.ts'

/** Lossless JSON: a value that a JSON number cannot represent exactly becomes a string. */
export function toDisplayJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, replaceValue, indent)
}

function replaceValue(this: Record<string, unknown>, property: string, value: unknown): unknown {
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : String(value)
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value)
  // JSON.stringify has already applied toJSON() to `value`.
  const original = this[property]
  if (original instanceof Date && Math.abs(Number(original)) === END_OF_TIME_MS) {
    return Number(original) > 0 ? 'infinity' : '-infinity'
  }
  return Buffer.isBuffer(original) ? original.toString('base64') : value
}
