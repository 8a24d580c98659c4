import { ThorError } from '../../actors/core/error.ts'
import type { Key } from '../../actors/core/key.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { KeyChunkRecord, KeyListRecord } from '../ports/records.ts'

const DELETE_BATCH_SIZE = 1000

interface Dependencies {
  readonly env: Environment
  readonly lists: RecordCollection<KeyListRecord>
  readonly chunks: RecordCollection<KeyChunkRecord>
}

/** Uploaded lists of keys for backfills and repairs. A list is stored in chunks, so its size is unbounded. */
export class KeyListRepository {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Of all views unless `view` is given. */
  list(view?: View): Promise<KeyListRecord[]> {
    return this.#dependencies.lists.find({ view: view?.name })
  }

  async get(view: View, listId: string): Promise<KeyListRecord> {
    const [list] = await this.#dependencies.lists.find({ id: listId, view: view.name })
    if (list) return list
    throw new ThorError(
      'not-found',
      `Key list ${JSON.stringify(listId)} of view "${view.name}" not found. An unused list is retained for 1 day.`,
    )
  }

  /** Appends `keys` as one chunk. Creates a list unless `listId` is given. */
  async appendKeys(view: View, keys: readonly Key[], listId?: string): Promise<KeyListRecord> {
    const { env, lists, chunks } = this.#dependencies
    const distinctKeys = [...new Set(keys)]
    const id = listId ?? env.generateId()
    const addedAtMs = env.now()
    if (!listId) await lists.upsert([{ id, set: { view: view.name, chunks: 0, total: 0, addedAtMs } }])
    for (;;) {
      const { chunks: chunkIndex, total } = await this.get(view, id)
      const update = { chunks: chunkIndex + 1, total: total + distinctKeys.length, addedAtMs }
      // The index is claimed first, so that concurrent callers never write the same chunk.
      if (!(await lists.update({ id, chunks: chunkIndex }, update))) continue
      await chunks.upsert([{ id: `${id}/${chunkIndex}`, set: { keys: distinctKeys } }])
      return { id, view: view.name, ...update }
    }
  }

  async readChunk(listId: string, chunkIndex: number): Promise<readonly Key[]> {
    const [chunk] = await this.#dependencies.chunks.find({ id: `${listId}/${chunkIndex}` })
    return chunk?.keys ?? []
  }

  async remove({ id, chunks: chunkCount }: KeyListRecord): Promise<void> {
    for (let start = 0; start < chunkCount; start += DELETE_BATCH_SIZE) {
      const length = Math.min(DELETE_BATCH_SIZE, chunkCount - start)
      await this.#dependencies.chunks.remove(
        Array.from({ length }, (_, index) => ({ id: `${id}/${start + index}` })),
      )
    }
    await this.#dependencies.lists.remove([{ id }])
  }
}
