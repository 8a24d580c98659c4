import { MemoryStore } from '../../runtime/adapters/memory/store.ts'
import { getOutputLocation } from '../../runtime/state/sentinels.ts'

/** A store whose collections an operator can edit, drop and restore. Those writes bypass any interception. */
export class RestorableStore extends MemoryStore {
  readonly address: string
  readonly #handles = new Map()

  constructor(address: string) {
    super()
    this.address = address
  }

  /** Returns one handle per output, which keeps its replaced methods when the collection is dropped. */
  override getCollection(view, output) {
    const getCurrent = () => super.getCollection(view, output)
    const createHandle = () =>
      new Proxy(
        {},
        {
          get: (members, name) => (members[name] ??= (...args) => getCurrent()[name](...args)),
          has: (_members, name) => name in getCurrent(),
        },
      )
    return this.#handles.getOrInsertComputed(output.name, createHandle)
  }

  /** Leaves the stamp as it is. */
  async overwriteFields(view, output, key: string, stamp, fields): Promise<void> {
    const write = { key, expectedRevision: stamp.revision, stamp, fields, isReplacement: false }
    await super.getCollection(view, output).writeDocuments([write])
  }

  async backUpCollection(view, output, keys: readonly string[]) {
    const location = getOutputLocation(view, output)
    const [documents, sentinel] = await Promise.all([
      super.getCollection(view, output).readDocuments(keys),
      this.readSentinel(location),
    ])
    const restore = () => {
      this.dropCollection(output)
      const writes = [...documents].map(([key, document]) => ({ key, expectedRevision: null, ...document }))
      return Promise.all([
        super.getCollection(view, output).writeDocuments(writes),
        this.createSentinel(location, sentinel.revision),
        this.updateSentinel(location, { ...sentinel, counter: 0 }, sentinel),
      ])
    }
    return sentinel && { documents, counter: sentinel.counter, restore }
  }
}
