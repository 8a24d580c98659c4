import { ThorError } from '../../../actors/core/error.ts'
import type { Key } from '../../../actors/core/key.ts'
import type { View } from '../../../actors/view/view.ts'
import type { Environment } from '../../base/environment.ts'
import type { SourceDatabase } from '../../ports/source-database.ts'
import type { Ports } from '../ports.ts'
import { createMemoryPorts } from './embedded.ts'
import { createSourcePorts, type SourceConnectors } from './source-connectors.ts'

interface DevelopmentProfile {
  readonly ports: Ports
  /** The views that have more than `maxKeys` keys. */
  readonly sampledViews: readonly View[]
  /** Throws `not-kept` for a key outside the sample, which would otherwise look like one that is not live. */
  assertKeysSampled(view: View, keys: readonly Key[]): void
}

/** The first keys of a view that is too large for memory. */
interface KeySample {
  readonly keys: ReadonlySet<Key>
  readonly lastKey: Key
}

/** In-memory servers on the user's own databases. Pass read-only connectors, and it changes nothing there. */
export async function createDevelopmentProfile(
  env: Environment,
  views: readonly View[],
  connectors: SourceConnectors,
  maxKeys?: number,
): Promise<DevelopmentProfile> {
  const { getConnector, getDatabase } = createSourcePorts((source) => connectors.get(source))
  const samples = new Map<View, KeySample>()
  if (maxKeys !== undefined) {
    for (const view of views) {
      const keys = await getDatabase(view.root.source).listKeys(view, { limit: maxKeys + 1 })
      if (keys.length > maxKeys)
        samples.set(view, { keys: new Set(keys.slice(0, -1)), lastKey: keys.at(-2) as Key })
    }
  }
  return {
    ports: {
      ...createMemoryPorts(env),
      getConnector,
      getDatabase: (source) => restrictToSamples(getDatabase(source), samples),
    },
    sampledViews: [...samples.keys()],
    assertKeysSampled(view, keys) {
      const sampledKeys = samples.get(view)?.keys
      const omittedKey = sampledKeys && keys.find((key) => !sampledKeys.has(key))
      if (omittedKey === undefined) return
      throw new ThorError(
        'not-kept',
        `thor dev keeps only the first ${maxKeys} keys that ${view.name} had when it loaded, which do not include ${omittedKey}. Raise --max-keys, or build this key with thor explain.`,
      )
    },
  }
}

function restrictToSamples(database: SourceDatabase, samples: ReadonlyMap<View, KeySample>): SourceDatabase {
  return {
    readSections(view, requests) {
      const isSampled = (key: Key) => samples.get(view)?.keys.has(key) ?? true
      const sampledRequests = requests.map(({ section, keys }) => ({ section, keys: keys.filter(isSampled) }))
      return database.readSections(view, sampledRequests)
    },
    wildcards: database.wildcards,
    listKeys: (view, query) =>
      database.listKeys(view, { ...query, to: query.to ?? samples.get(view)?.lastKey }),
    estimateKeyCount: (view, range) => database.estimateKeyCount(view, range),
    getCurrentTime: () => database.getCurrentTime(),
    listActiveTransactions: () => database.listActiveTransactions(),
    filterInvisibleTransactions: (transactions) => database.filterInvisibleTransactions(transactions),
  }
}
