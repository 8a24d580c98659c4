import { BSON } from 'mongodb'
import type { Key } from '../../../actors/core/key.ts'
import { isDue, type Stamp } from '../../../actors/core/stamp.ts'
import type { ConditionalWrite } from '../../../actors/document/write.ts'
import { getIndexValues, getKeyDirection } from '../../../actors/view/declared-query.ts'
import type { FieldValues } from '../../../actors/view/output.ts'
import type {
  DocumentCollection,
  IndexRangeQuery,
  ScanQuery,
  StampedDocument,
  WriteRejection,
} from '../../ports/store.ts'
import { decodeDocument, toEncodable } from '../mongo/encoding.ts'
import { encodeDocument } from './bson.ts'
import { compareScalars } from './compare-scalars.ts'
import type { MemoryChangeLog } from './history.ts'

const MAX_DOCUMENT_BYTES = 16 << 20

export class MemoryCollection implements DocumentCollection {
  readonly #documents = new Map<Key, { stamp: Stamp; bytes: Uint8Array; decoded?: FieldValues }>()
  readonly #compareKeys: (a: Key, b: Key) => number
  readonly #changeLog: MemoryChangeLog | undefined

  constructor(compareKeys: (a: Key, b: Key) => number, changeLog?: MemoryChangeLog) {
    this.#compareKeys = compareKeys
    this.#changeLog = changeLog
  }

  async readStamps(keys: readonly Key[]): Promise<Map<Key, Stamp>> {
    return new Map(this.#findByKeys(keys).map(([key, { stamp }]) => [key, stamp]))
  }

  async readDocuments(keys: readonly Key[]): Promise<Map<Key, StampedDocument>> {
    return new Map(
      this.#findByKeys(keys).map(([key, { stamp, bytes }]) => [
        key,
        { stamp, fields: decodeDocument(bytes) },
      ]),
    )
  }

  async queryIndex({
    index,
    prefixValues,
    after,
    fields,
    limit,
  }: IndexRangeQuery): Promise<{ key: Key; fields: FieldValues }[]> {
    type IndexEntry = { readonly key: Key; readonly values: readonly unknown[] }
    const toSign = (direction: string) => (direction === 'asc' ? 1 : -1)
    const compareEntries = (a: IndexEntry, b: IndexEntry) =>
      index.reduce(
        (result, { direction }, position) =>
          result || toSign(direction) * compareScalars(a.values[position], b.values[position]),
        0,
      ) || toSign(getKeyDirection(index)) * this.#compareKeys(a.key, b.key)
    const start = after && { key: after.key, values: [...prefixValues, ...after.values] }
    const topLevelFields = fields.map((path) => path.split('.')[0] as string)
    return [...this.#documents]
      .filter(([key, { stamp }]) => stamp.live && key !== after?.key)
      .map(([key, stored]) => {
        stored.decoded ??= decodeDocument(stored.bytes)
        const document: FieldValues = { ...stored.decoded, _thor: stored.stamp }
        return { key, document, values: getIndexValues(index, document) }
      })
      .filter(
        (entry) =>
          prefixValues.every((value, position) => compareScalars(value, entry.values[position]) === 0) &&
          (!start || compareEntries(entry, start) > 0),
      )
      .sort(compareEntries)
      .slice(0, limit)
      .map(({ key, document }) => ({
        key,
        fields: Object.fromEntries(topLevelFields.map((name) => [name, document[name]])),
      }))
  }

  async filterLiveKeys(keys: readonly Key[]): Promise<Set<Key>> {
    return new Set(keys.filter((key) => this.#documents.get(key)?.stamp.live))
  }

  async writeDocuments(writes: readonly ConditionalWrite[]): Promise<Map<Key, WriteRejection>> {
    const rejections = new Map<Key, WriteRejection>()
    for (const write of writes) {
      const { key, expectedRevision, stamp, fields, isReplacement } = write
      const stored = this.#documents.get(key)
      if ((stored?.stamp.revision ?? null) !== expectedRevision) {
        rejections.set(key, 'conflict')
        continue
      }
      try {
        const content: FieldValues =
          isReplacement || !stored ? fields : { ...decodeDocument(stored.bytes), ...fields }
        if (BSON.calculateObjectSize(toEncodable(content)) > MAX_DOCUMENT_BYTES)
          throw new Error(`Document size exceeds the limit of ${MAX_DOCUMENT_BYTES} bytes.`)
        this.#documents.set(key, { stamp, bytes: encodeDocument(content) })
        this.#changeLog?.add(write)
      } catch (error) {
        rejections.set(key, error as Error)
      }
    }
    return rejections
  }

  async markOwed(keys: readonly Key[], revision: string): Promise<void> {
    for (const [, stored] of this.#findByKeys(keys)) {
      stored.stamp = {
        ...stored.stamp,
        revision,
        expiresAt: undefined,
        owed: { ...stored.stamp.owed, state: 'retrying' },
      }
    }
  }

  async scanKeys({ dueBy, owed, source, cause, after, from, to, limit }: ScanQuery): Promise<Key[]> {
    const compareKeys = this.#compareKeys
    const matches: { key: Key; dueAtMs: number }[] = []
    for (const [key, { stamp }] of this.#documents) {
      const isMatch =
        (!dueBy || isDue(stamp, dueBy)) &&
        (!owed || stamp.owed?.state === owed) &&
        (source === undefined || stamp.owed?.source === source) &&
        (cause === undefined || stamp.owed?.failure?.cause === cause) &&
        (after === undefined || compareKeys(key, after) > 0) &&
        (from === undefined || compareKeys(key, from) >= 0) &&
        (to === undefined || compareKeys(key, to) <= 0)
      if (isMatch) matches.push({ key, dueAtMs: dueBy ? Number(stamp.wakeAt ?? dueBy) : 0 })
    }
    return matches
      .sort((a, b) => a.dueAtMs - b.dueAtMs || compareKeys(a.key, b.key))
      .slice(0, limit)
      .map(({ key }) => key)
  }

  /** Evenly spaced instead of random, because the simulation must be deterministic. */
  async sampleLiveKeys(count: number): Promise<Key[]> {
    const liveKeys = this.#listLiveKeys()
    const stride = Math.ceil(liveKeys.length / count)
    return liveKeys.filter((_, index) => index % stride === 0)
  }

  async estimateLiveCount(): Promise<number> {
    return this.#listLiveKeys().length
  }

  async countDeadLettersByCause(): Promise<Map<string, number>> {
    const countsByCause = new Map<string, number>()
    for (const { stamp } of this.#documents.values()) {
      const cause = stamp.owed?.state === 'dead' && stamp.owed.failure?.cause
      if (cause) countsByCause.set(cause, (countsByCause.get(cause) ?? 0) + 1)
    }
    return countsByCause
  }

  #listLiveKeys(): Key[] {
    return [...this.#documents].filter(([, { stamp }]) => stamp.live).map(([key]) => key)
  }

  #findByKeys(keys: readonly Key[]) {
    return keys.flatMap((key) => {
      const stored = this.#documents.get(key)
      return stored ? [[key, stored] as const] : []
    })
  }
}
