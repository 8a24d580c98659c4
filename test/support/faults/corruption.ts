import * as fc from 'fast-check'

const EDGE_CASES = [
  ...['', ' ', '0', '-0', '-1', '1', '1.5', '1e3', '1e999', '0x10', 'NaN', 'Infinity', 'null', 'true'],
  ...['9007199254740993', '9223372036854775807', '9223372036854775808', '9'.repeat(400)],
  ...['\0', '\ud800', '\n', '%', '%00', '..', '$where', '__proto__', 'constructor', "'; --", '1,,2'],
]

/** Strings that commonly expose parser bugs. */
export const edgeCaseText = fc.oneof(
  fc.constantFrom(...EDGE_CASES),
  fc.string({ unit: 'binary' }),
  fc.integer().map(String),
)

export const arbitraryJson = fc.oneof(
  edgeCaseText,
  fc.jsonValue({ maxDepth: 3 }),
  fc.integer(),
  fc.array(edgeCaseText, { maxLength: 3 }),
  fc.constantFrom({ $ne: null }, { toString: null }, [{ toString: null }], 2 ** 53, -1e308),
)

/** Generates copies of `value` with one member, at any depth, replaced or omitted. */
export function mutatedValue(value) {
  if (typeof value !== 'object' || value === null || Object.keys(value).length === 0) return arbitraryJson
  const withMember = (name, member) =>
    Object.assign(Array.isArray(value) ? [] : {}, value, { [name]: member })
  return fc
    .constantFrom(...Object.keys(value))
    .chain((name) =>
      fc
        .oneof(mutatedValue(value[name]), arbitraryJson, fc.constant(undefined))
        .map((member) => withMember(name, member)),
    )
}

/** Generates the JSON of `value` with a member mutated, truncated or with one byte changed; or random bytes. */
export function corruptedJson(value) {
  const bytes = Buffer.from(JSON.stringify(value))
  const byteIndex = fc.nat(bytes.length - 1)
  return fc
    .oneof(
      { weight: 4, arbitrary: mutatedValue(value).map((mutated) => JSON.stringify(mutated)) },
      byteIndex.map((end) => bytes.subarray(0, end)),
      fc.tuple(byteIndex, fc.nat(255)).map(([index, byte]) => bytes.with(index, byte)),
      fc.uint8Array(),
    )
    .map((content) => Buffer.from(content))
}
