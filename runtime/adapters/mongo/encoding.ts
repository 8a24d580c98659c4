import { BSON, type Document } from 'mongodb'

/**
 * By default, the driver stores `undefined` as null and decodes int64 as a number or a Long, depending on its
 * value.
 */
export const BSON_OPTIONS = { ignoreUndefined: true, useBigInt64: true, promoteBuffers: true } as const

const BSON_TYPE_DOCUMENT = 3
const BSON_TYPE_ARRAY = 4
const DBREF_FIELD_NAME = Buffer.from('$ref\0')

/**
 * Converts objects with a `_bsontype` key to Maps. The driver mistakes such objects for its own BSON classes.
 */
export function toEncodable<T>(value: T): T {
  if (!containsBsonTypeKey(value)) return value
  if (Array.isArray(value)) return value.map(toEncodable) as T
  const entries = Object.entries(value as object).map(([name, item]) => [name, toEncodable(item)] as const)
  return (Object.hasOwn(value as object, '_bsontype') ? new Map(entries) : Object.fromEntries(entries)) as T
}

function containsBsonTypeKey(value: unknown): boolean {
  if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return false
  if (Array.isArray(value)) return value.some(containsBsonTypeKey)
  for (const name in value)
    if (name === '_bsontype' || containsBsonTypeKey(value[name as keyof object])) return true
  return false
}

/**
 * Like `BSON.deserialize`, but does not convert `{ $ref, $id }` objects to DBRefs, which reorders their keys.
 */
export function decodeDocument({ buffer, byteOffset, length }: Uint8Array): Document {
  const bytes = Buffer.from(buffer, byteOffset, length)
  if (!bytes.includes(DBREF_FIELD_NAME)) return BSON.deserialize(bytes, BSON_OPTIONS)
  const elements = [...BSON.onDemand.parseToElements(bytes)]
  return Object.fromEntries(
    elements.map(([type, nameOffset, nameLength, offset, length]) => [
      bytes.toString('utf8', nameOffset, nameOffset + nameLength),
      decodeValue(type, bytes.subarray(offset, offset + length)),
    ]),
  )
}

function decodeValue(type: number, bytes: Buffer): unknown {
  if (type === BSON_TYPE_DOCUMENT) return decodeDocument(bytes)
  if (type === BSON_TYPE_ARRAY) return Object.values(decodeDocument(bytes))
  // Wrap the value in a single-field document whose field name is empty.
  const wrapper = Buffer.concat([Buffer.of(0, 0, 0, 0, type, 0), bytes, Buffer.of(0)])
  wrapper.writeInt32LE(wrapper.length)
  return BSON.deserialize(wrapper, BSON_OPTIONS)['']
}
