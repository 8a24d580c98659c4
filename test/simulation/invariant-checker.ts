import type { StampedDocument, Store } from '../../runtime/ports/store.ts'
import { CORRUPTED_VALUE, type ExpectedState, FIELDS_BY_OUTPUT } from './expected-state.ts'
import { replaceMember } from './members.ts'

export type Rule =
  | 'backwards'
  | 'torn'
  | 'incomplete'
  | 'stuck'
  | 'stale-highway'
  | 'false-absence'
  | 'unsafe-start'
  | 'false-alarm'
  | 'exception'

/** Records every expected state of each product, and checks stored documents against that history alone. */
export class InvariantChecker {
  /** By key. All histories have the same length, so one index denotes one instant in all of them. */
  readonly #histories: Map<string, ExpectedState[]>
  /** By output, key and field: the lowest history index that the stored value can correspond to. */
  readonly #minIndexes = new Map<string, number>()
  readonly #getExpectedState: (key: string) => ExpectedState
  readonly #onViolation: (rule: Rule, message: string) => void

  constructor(
    keys: string[],
    getExpectedState: (key: string) => ExpectedState,
    onViolation: (rule: Rule, message: string) => void,
  ) {
    this.#histories = new Map(keys.map((key) => [key, []]))
    this.#getExpectedState = getExpectedState
    this.#onViolation = onViolation
  }

  /** Must be called whenever an expected state may have changed. */
  recordExpectedStates(): void {
    for (const [key, history] of this.#histories) history.push(this.#getExpectedState(key))
  }

  get currentIndex(): number {
    const [history] = this.#histories.values()
    return history.length - 1
  }

  hasAlwaysBeenLive(key: string): boolean {
    return this.#histories.get(key).every(({ live }) => live)
  }

  /** After a collection has lost its writes, the next write may be older than those. */
  forgetWrites(output: string): void {
    for (const fieldId of this.#minIndexes.keys())
      if (fieldId.startsWith(`${output}/`)) this.#minIndexes.delete(fieldId)
  }

  /** Checks the stored document after every successful write to an output of `view`. */
  interceptWrites(store: Store, view): void {
    for (const output of view.outputs) {
      const collection = store.getCollection(view, output)
      replaceMember(collection, 'writeDocuments', (writeDocuments) => async (writes) => {
        const rejections = await writeDocuments.call(collection, writes)
        const writtenKeys = writes.map(({ key }) => key).filter((key) => !rejections.has(key))
        for (const [key, document] of await collection.readDocuments(writtenKeys))
          this.#checkDocument(output.name, key, document)
        return rejections
      })
    }
  }

  /** Returns the fields of `document` whose values match no expected state at or after `fromIndex`. */
  findStaleFields(fromIndex: number, output: string, key: string, document: StampedDocument | undefined) {
    const expected = this.#histories.get(key).at(-1)
    return getFieldEntries(output, document)
      .filter(([field, value]) => this.#findIndex(key, field, value, fromIndex) < 0)
      .map(([field, value]) => ({
        value,
        message: `${output}/${key} has ${field} = ${value}; expected ${expected[field]}`,
      }))
  }

  #checkDocument(output: string, key: string, document: StampedDocument): void {
    const { owed, definition } = document.stamp
    // An owed marker on a key that was never built carries no values.
    if (owed && !definition) return
    for (const [field, value] of getFieldEntries(output, document)) {
      if ((owed && value === undefined) || value === CORRUPTED_VALUE) continue
      const fieldId = `${output}/${key} ${field}`
      const index = this.#findIndex(key, field, value, this.#minIndexes.get(fieldId) ?? 0)
      if (index >= 0) this.#minIndexes.set(fieldId, index)
      else if (this.#findIndex(key, field, value, 0) >= 0)
        this.#onViolation('backwards', `${fieldId} reverted to the earlier value ${value}`)
      else this.#onViolation('torn', `${fieldId} became ${value}, which matches no state of the source`)
    }
  }

  #findIndex(key: string, field: string, value: unknown, fromIndex: number): number {
    const history = this.#histories.get(key)
    for (let index = fromIndex; index < history.length; index++)
      if (history[index][field] === value) return index
    return -1
  }
}

function getFieldEntries(output: string, document: StampedDocument | undefined): [string, unknown][] {
  if (!document?.stamp.live) return [['live', false]]
  return [['live', true], ...FIELDS_BY_OUTPUT[output].map((field) => [field, document.fields[field]])]
}
