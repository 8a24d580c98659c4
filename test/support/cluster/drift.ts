import { compareFields } from '../../../actors/document/compare-fields.ts'
import { splitIntoChunks } from '../../../runtime/base/batching.ts'
import { DEFAULT_OPTIONS } from '../../../runtime/base/options.ts'
import { createServices } from '../../../runtime/process/services.ts'
import { buildFreshDocuments } from '../../../runtime/sources/fresh-build.ts'

const ALL_KEYS = { limit: 10_000_000 }
const BATCH_SIZE = 1000
const MAX_REPORTED = 10

/** Returns the first documents that differ from a fresh build, as `output/key`. Unlike the audit, it exempts none. */
export async function findDrift(ports, views) {
  const { sourceReader } = createServices(ports, views, DEFAULT_OPTIONS, [], AbortSignal.abort())
  const drift = []
  for (const view of views) {
    const collections = view.outputs.map((output) => ports.store.getCollection(view, output))
    const keyLists = [
      ports.getDatabase(view.root.source).listKeys(view, ALL_KEYS),
      ...collections.map((collection) => collection.scanKeys(ALL_KEYS)),
    ]
    for (const keys of splitIntoChunks([...new Set((await Promise.all(keyLists)).flat())], BATCH_SIZE)) {
      const fresh = await buildFreshDocuments(sourceReader, view, keys)
      for (const { name, index } of view.outputs) {
        const stored = await collections[index].readDocuments(keys)
        for (const key of keys) {
          const { stamp, fields } = stored.get(key) ?? {}
          const expected = fresh.get(key)[index]
          const isEqual =
            expected &&
            !stamp?.owed &&
            Boolean(stamp?.live) === expected.live &&
            (!expected.live || compareFields(fields, expected.fields).length === 0)
          if (!isEqual) drift.push(`${name}/${key}`)
        }
      }
      if (drift.length > 0) return drift.slice(0, MAX_REPORTED)
    }
  }
  return drift
}
