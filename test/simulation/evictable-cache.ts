import { MemoryCache } from '../../runtime/adapters/memory/cache.ts'
import { replaceMember } from './members.ts'

/** A cache that can evict entries and leases without notifying its subscribers. */
export function createEvictableCache(env) {
  const cache = new MemoryCache(env)
  const deleteEntries = cache.deleteEntries.bind(cache)
  const leasedNames = new Set<string>()
  let isEvicting = false

  replaceMember(cache, 'acquireLeases', (acquireLeases) => (epoch, names, lease) => {
    for (const name of names) leasedNames.add(name)
    return acquireLeases.call(cache, epoch, names, lease)
  })
  replaceMember(
    cache,
    'subscribe',
    (subscribe) => (onDelete, signal) =>
      subscribe.call(cache, (names) => isEvicting || onDelete(names), signal),
  )
  return Object.assign(cache, {
    evict(shouldEvict: (name: string) => boolean): void {
      isEvicting = true
      void deleteEntries([...leasedNames].filter(shouldEvict))
      isEvicting = false
    },
  })
}
