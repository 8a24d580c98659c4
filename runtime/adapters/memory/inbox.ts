import type { Key } from '../../../actors/core/key.ts'
import type { Inbox, InboxEntry } from '../../ports/store.ts'

export class MemoryInbox implements Inbox {
  readonly #entries = new Map<Key, InboxEntry>()

  async storeNewest(entries: readonly InboxEntry[]): Promise<void> {
    for (const entry of entries) {
      const storedEntry = this.#entries.get(entry.key)
      if (!storedEntry || storedEntry.version < entry.version) this.#entries.set(entry.key, entry)
    }
  }

  async read(keys: readonly Key[]): Promise<InboxEntry[]> {
    return keys.flatMap((key) => this.#entries.get(key) ?? [])
  }
}
