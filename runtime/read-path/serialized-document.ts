import { hash } from 'node:crypto'
import type { Key } from '../../actors/core/key.ts'

const HASH_BYTES = 8

/** The first 64 bits of a SHA-1, as two int32 values. */
export interface ContentHash {
  readonly hashHigh: number
  readonly hashLow: number
}

/** A document's JSON as byte strings (see `toByteString`), with the hash of its fields. */
export interface SerializedDocument extends ContentHash {
  /** `{"key":"1","name":"…"`, without the closing brace so that merged outputs can follow. */
  readonly unclosedJson: string
  /** `{"name":"…"}`, for use as a field of another document. */
  readonly objectJson: string
}

/** The shared cache entry of a key that has no live document. */
export const ABSENT_ENTRY = Buffer.alloc(0)

/** UTF-8 with one byte per character, so that building a response copies bytes and encodes nothing. */
export const toByteString = (text: string) => Buffer.from(text).toString('latin1')

export function hashText(text: string): ContentHash {
  const digest = hash('sha1', text, 'buffer')
  return { hashHigh: digest.readInt32LE(0), hashLow: digest.readInt32LE(4) }
}

/** The shared cache entry of a live document: the hash of `fieldsJson`, followed by `fieldsJson`. */
export function encodeCacheEntry(fieldsJson: string): Buffer {
  const bytes = Buffer.from(fieldsJson)
  return Buffer.concat([hash('sha1', bytes, 'buffer').subarray(0, HASH_BYTES), bytes])
}

/** Returns null for `ABSENT_ENTRY`. */
export function decodeCacheEntry(key: Key, entry: Buffer): SerializedDocument | null {
  if (entry.length === 0) return null
  const nested = entry.toString('latin1', HASH_BYTES)
  const fields = nested === '{}' ? '' : `,${nested.slice(1, -1)}`
  const unclosed = `{"key":${toByteString(JSON.stringify(key))}${fields}`
  return {
    unclosedJson: unclosed,
    objectJson: nested,
    hashHigh: entry.readInt32LE(0),
    hashLow: entry.readInt32LE(4),
  }
}

/** For a document that bypasses the cache. */
export const serializeDocument = (key: Key, fieldsJson: string) =>
  decodeCacheEntry(key, encodeCacheEntry(fieldsJson)) as SerializedDocument
