/** Matches the start of each number with an exponent or 16 characters, and sometimes text in a string. */
const POSSIBLY_INEXACT_NUMBER = /(?:^|[\s:,[])-?(?:[\d.]{16}|[\d.]{1,15}[eE])/
/** Matches a run of tokens other than numbers, or captures one number. The bound limits the regex stack. */
const OTHER_TOKENS_OR_NUMBER = /(?:"[^"\\]*(?:\\.[^"\\]*)*"|[^"\d-]+){1,999}|(-?\d[\d.]*(?:[eE][+-]?\d+)?)/g

/** Above the nesting limit of a document, and far below the depth that overflows a schema validator's stack. */
export const MAX_NESTING = 200
const [QUOTE, BACKSLASH, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\[]{}')

const utf8Decoder = new TextDecoder('utf-8', { fatal: true })

/**
 * Like `JSON.parse`, but returns a number that JavaScript would round as a string of its digits.
 *
 * It quotes those numbers and parses again. A reviver with `context.source` is slower
 * on such input, which includes Debezium events, and overflows the stack on deeply nested input.
 */
export function parseJson(text: string): unknown {
  // Parse first: OTHER_TOKENS_OR_NUMBER is correct and linear only on valid JSON.
  const parsed = JSON.parse(text)
  if (!POSSIBLY_INEXACT_NUMBER.test(text)) return parsed
  const quotedText = text.replace(OTHER_TOKENS_OR_NUMBER, (match, literal?: string) =>
    literal && POSSIBLY_INEXACT_NUMBER.test(literal) && !isExact(literal) ? `"${literal}"` : match,
  )
  return quotedText.length === text.length ? parsed : JSON.parse(quotedText)
}

/** Parses UTF-8 JSON. A number that JavaScript would round becomes a string of its digits. */
export function decodeJson(bytes: Uint8Array): unknown {
  assertNestingWithinLimit(bytes)
  return parseJson(utf8Decoder.decode(bytes))
}

function assertNestingWithinLimit(bytes: Uint8Array): void {
  let depth = 0
  let inString = false
  for (let index = 0; index < bytes.length; index++) {
    const byte = bytes[index]
    if (byte === BACKSLASH) index++
    else if (byte === QUOTE) inString = !inString
    else if (inString) continue
    else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) depth--
    else if ((byte === OPEN_ARRAY || byte === OPEN_OBJECT) && ++depth > MAX_NESTING)
      throw new RangeError(
        `JSON may be nested ${MAX_NESTING} deep at most; byte ${index} opens level ${depth}.`,
      )
  }
}

function isExact(literal: string): boolean {
  const value = Number(literal)
  return (
    Math.abs(value) <= Number.MAX_SAFE_INTEGER &&
    getSignificantDigits(String(value)) === getSignificantDigits(literal)
  )
}

function getSignificantDigits(literal: string): string | undefined {
  return literal.replace(/e.*|[-.]/gi, '').match(/[1-9](?:\d*[1-9])?/)?.[0]
}
