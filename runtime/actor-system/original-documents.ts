import type { Key } from '../../actors/core/key.ts'
import { compareFields } from '../../actors/document/compare-fields.ts'
import type { ConditionalWrite } from '../../actors/document/write.ts'
import type { Mailbox, RebuildMessage } from '../../actors/lifecycle/mailbox.ts'
import type { Output } from '../../actors/view/output.ts'
import type { View } from '../../actors/view/view.ts'
import type { DocumentStore, StampedDocument } from '../ports/store.ts'

const ABSENT_DOCUMENT: StampedDocument = { stamp: undefined, fields: {} }

const isRepair = ({ cause, pinned }: RebuildMessage) => (cause === 'highway' && !pinned) || cause === 'repair'

/**
 * The documents as they were before a repair. Other rebuilds save this read, and find their changed fields
 * from the stamp's digests, which describe Thor's last write and not an edit made since.
 */
export class OriginalDocuments {
  readonly #store: DocumentStore
  /** By output index. A mailbox outlives a failed attempt, which may have repaired some of the outputs. */
  readonly #documents = new WeakMap<Mailbox, readonly StampedDocument[]>()

  constructor(store: DocumentStore) {
    this.#store = store
  }

  async load(view: View, tasks: readonly { readonly key: Key; readonly mailbox: Mailbox }[]): Promise<void> {
    const repairs = tasks.filter(
      ({ mailbox }) => mailbox.messages.some(isRepair) && !this.#documents.has(mailbox),
    )
    if (repairs.length === 0) return
    const keys = repairs.map(({ key }) => key)
    const documentsByOutput = await Promise.all(
      view.outputs.map((output) => this.#store.getCollection(view, output).readDocuments(keys)),
    )
    for (const { key, mailbox } of repairs) {
      const originals = documentsByOutput.map((documents) => documents.get(key) ?? ABSENT_DOCUMENT)
      this.#documents.getOrInsert(mailbox, originals)
    }
  }

  /** If `write` is a repair, returns it with the fields that differ from the original document as `changed`. */
  correctChangedFields(mailbox: Mailbox, output: Output, write: ConditionalWrite): ConditionalWrite {
    const original = this.#documents.get(mailbox)?.[output.index]
    if (!original || !write.isReplacement) return write
    const changed = new Set(compareFields(original.fields, write.fields).map(({ path }) => path[0] as string))
    const hadContent = Object.keys(original.fields).length > 0
    if (hadContent !== (original.stamp?.live === true)) changed.add('_thor')
    return { ...write, changed: [...changed] }
  }
}
