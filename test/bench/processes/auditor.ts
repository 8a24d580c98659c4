import { diffDocument } from '../../../runtime/audit/diff-document.ts'
import { splitIntoChunks } from '../../../runtime/base/batching.ts'
import { DEFAULT_OPTIONS } from '../../../runtime/base/options.ts'
import { createServices } from '../../../runtime/process/services.ts'
import { buildFreshDocuments } from '../../../runtime/sources/fresh-build.ts'
import { serveRpc } from '../rpc.ts'
import { ports, view } from './setup.ts'

const { sourceReader } = createServices(ports, [view], DEFAULT_OPTIONS, [], AbortSignal.abort())

async function findDriftedKeys(keys) {
  const [buildResults, ...documentsByOutput] = await Promise.all([
    buildFreshDocuments(sourceReader, view, keys),
    ...view.outputs.map((output) => ports.store.getCollection(view, output).readDocuments(keys)),
  ])
  return keys.filter((key) =>
    view.outputs.some((output, index) => {
      const expected = buildResults.get(key)
      return diffDocument(view, output, key, documentsByOutput[index].get(key), expected[index] ?? expected)
    }),
  )
}

serveRpc({
  /** Returns the drifted keys. A wake-up may still be in flight, so each candidate is checked a second time. */
  async audit(keys) {
    const candidates = []
    // Both workers consume this one iterator.
    const pages = splitIntoChunks(keys, 1000)
    const runWorker = async () => {
      for (const page of pages) candidates.push(...(await findDriftedKeys(page)))
    }
    await Promise.all([runWorker(), runWorker()])
    if (candidates.length === 0) return []
    await ports.env.sleep(1500)
    return findDriftedKeys(candidates)
  },
})
