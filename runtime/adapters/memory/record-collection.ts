import { isDeepStrictEqual } from 'node:util'
import { createKeyComparator } from '../../../actors/core/key.ts'
import type { RecordCollection } from '../../ports/record-collections.ts'
import { cloneAsBson } from './bson.ts'

const compareIds = createKeyComparator('text')

export class MemoryRecordCollection<T extends { readonly id: string }> implements RecordCollection<T> {
  readonly #records = new Map<string, T>()

  async find(where: Partial<T> = {}, limit?: number): Promise<T[]> {
    const records = [...this.#records.values()].filter((record) => matchesCondition(record, where))
    return records
      .sort((a, b) => compareIds(a.id, b.id))
      .slice(0, limit)
      .map(cloneAsBson)
  }

  async upsert(records: readonly { id: string; set: Partial<T>; initial?: Partial<T> }[]): Promise<void> {
    for (const { id, set, initial } of records) {
      this.#records.set(id, {
        ...cloneAsBson(this.#records.get(id) ?? initial ?? {}),
        ...cloneAsBson(set),
        id,
      } as T)
    }
  }

  async update(where: Partial<T> & { id: string }, set: Partial<T>): Promise<boolean> {
    const record = this.#records.get(where.id)
    if (!matchesCondition(record, where)) return false
    this.#records.set(where.id, { ...record, ...cloneAsBson(set) })
    return true
  }

  async remove(conditions: readonly (Partial<T> & { id: string })[]): Promise<number> {
    return conditions.filter(
      (where) => matchesCondition(this.#records.get(where.id), where) && this.#records.delete(where.id),
    ).length
  }
}

function matchesCondition<T extends object>(record: T | undefined, where: Partial<T>): record is T {
  return (
    record !== undefined &&
    Object.entries(where).every(
      ([name, value]) => value === undefined || isDeepStrictEqual(record[name as keyof T] ?? null, value),
    )
  )
}
