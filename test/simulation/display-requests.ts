import { ThorError } from '../../actors/core/error.ts'
import { AbsenceVerifier } from '../../runtime/read-path/absence-verifier.ts'
import { DocumentLoader } from '../../runtime/read-path/document-loader.ts'
import type { SimulatedCluster } from './simulated-cluster.ts'
import { product } from './view.ts'

const NOT_FOUND = ''
const UNAVAILABLE = 'unavailable'

const loadersByProcess = new WeakMap<object, DocumentLoader>()

/** Reads through the caches. Unlike the display API, it also reads an output that is loading. */
async function loadDisplayedJson(services, output, key: string): Promise<string> {
  const createLoader = () => new DocumentLoader(services, new AbsenceVerifier(services))
  try {
    const loader = loadersByProcess.getOrInsertComputed(services, createLoader)
    const [document] = await loader.loadDocuments([output], [key])
    return document?.objectJson ?? NOT_FOUND
  } catch (error) {
    if (error instanceof ThorError && error.code === 'loading') return UNAVAILABLE
    throw error
  }
}

const isServed = ({ loadStatus }, { name }) =>
  !loadStatus.loading.includes(name) && !loadStatus.refilling.includes(name)

/** Reads as the display API does. Returns undefined on an error. */
function readDisplayedJson(cluster: SimulatedCluster, output, key: string): Promise<string | undefined> {
  return cluster.sendRequest(async ({ services }) =>
    isServed(services, output) ? loadDisplayedJson(services, output, key) : UNAVAILABLE,
  )
}

/** Races with the writes and the invalidations, to leave a wrong entry in a cache. */
export function readRandomOutput(cluster: SimulatedCluster, key: string) {
  const output = cluster.random.pick(product.outputs)
  cluster.recordEvent('read', output, key)
  return cluster.sendRequest(({ services }) => {
    if (!isServed(services, output)) cluster.keysReadWhileLoading.add(key)
    return loadDisplayedJson(services, output, key)
  })
}

/** A product that has always been live must be served, or be reported as unavailable. */
export async function readLostDocument(cluster: SimulatedCluster, output, key: string): Promise<void> {
  const isLost = async () => !(await cluster.readStoredDocument(output, key))
  if (!(await isLost())) return
  const displayed = await readDisplayedJson(cluster, output, key)
  if (displayed === UNAVAILABLE) cluster.recordEvent('read is unavailable', output, key)
  if (displayed !== NOT_FOUND || cluster.keysReadWhileLoading.has(key)) return
  if (cluster.checker.hasAlwaysBeenLive(key) && (await isLost()))
    cluster.failRun(
      'false-absence',
      `A read of ${output.name}/${key} returned "not found" for a live product`,
    )
}

/** Describes the first document that the read path returns differently from the store, if there is one. */
export async function findDisplayMismatch(cluster: SimulatedCluster): Promise<string | undefined> {
  const mismatches = product.outputs.flatMap((output) =>
    cluster.keys.map(async (key) => {
      const displayed = await readDisplayedJson(cluster, output, key)
      const document = await cluster.readStoredDocument(output, key)
      const stored = document?.stamp.live ? JSON.stringify(document.fields) : NOT_FOUND
      if (displayed === stored) return undefined
      return `A read of ${output.name}/${key} returned "${displayed}"; expected "${stored}"`
    }),
  )
  return (await Promise.all(mismatches)).find(Boolean)
}
