import pLimit from 'p-limit'
import { type Key, quoteValue } from '../../actors/core/key.ts'
import { RebuildError } from '../../actors/document/rebuild-error.ts'
import type { InboxSource } from '../../actors/view/inbox.ts'
import type { Row, Section, ServiceSection } from '../../actors/view/section.ts'
import type { DatabaseSource, ServiceSource, Source } from '../../actors/view/source.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import { withTimeout } from '../base/timeout.ts'
import type { SectionRequest, SourceDatabase, SourceSnapshot } from '../ports/source-database.ts'
import type { DocumentStore, Inbox } from '../ports/store.ts'
import type { QueryExpansions } from './query-expansions.ts'

const KNOWN_GOOD_KEY_COUNT = 16

export type SectionRequests = readonly SectionRequest<Section>[]

/** Loads sections from one source of any kind. */
export interface SectionLoader {
  load(view: View, requests: SectionRequests): Promise<SourceSnapshot>
  /** Rejects if `requests` would fail regardless of their keys, which means an outage. */
  probe(view: View, requests: SectionRequests): Promise<unknown>
}

export interface LoaderDependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly queryExpansions: QueryExpansions
  readonly getDatabase: (source: DatabaseSource) => SourceDatabase
}

export function createSectionLoader(
  { env, store, getDatabase, queryExpansions }: LoaderDependencies,
  source: Source,
): SectionLoader {
  if (source.kind === 'service') return createServiceLoader(env, source)
  if (source.kind === 'inbox') return createInboxLoader(env, store.getInbox(source.name), source)
  const load: SectionLoader['load'] = async (view, requests) => {
    const queryRequests = requests as SectionRequest[]
    await Promise.all(queryRequests.map(({ section }) => queryExpansions.apply(view, section)))
    return getDatabase(source).readSections(view, queryRequests)
  }
  return {
    load,
    probe: (view, requests) =>
      load(
        view,
        requests.map(({ section }) => ({ section, keys: [] })),
      ),
  }
}

function createInboxLoader(env: Environment, inbox: Inbox, { topic }: InboxSource): SectionLoader {
  async function readRows({ keys }: SectionRequest<Section>): Promise<Row[]> {
    const rows: Row[] = []
    for (const { key, value } of await inbox.read(keys)) {
      const message = await topic.read(value)
      if (message) rows.push({ ...message, key })
    }
    return rows
  }

  return {
    load: async (_, requests) => ({
      now: new Date(env.now()),
      rows: await Promise.all(requests.map(readRows)),
    }),
    probe: () => inbox.read([]),
  }
}

function createServiceLoader(
  env: Environment,
  { name, timeoutMs, concurrency }: ServiceSource,
): SectionLoader {
  const limitConcurrency = pLimit(concurrency)
  /** Keys that each section loaded recently. A probe needs one, since a service may reject an empty batch. */
  const knownGoodKeys = new Map<Section, Key[]>()
  const pickRandomKey = (keys: readonly Key[]) => keys[Math.floor(env.random() * keys.length)] as Key

  async function callService({ section, keys }: SectionRequest<Section>): Promise<readonly Row[]> {
    try {
      const { load } = section as ServiceSection
      const rows = await limitConcurrency(() =>
        withTimeout(env, timeoutMs, `Call to service "${name}"`, (signal) => load(keys, { signal })),
      )
      if (!Array.isArray(rows))
        throw new TypeError(
          `Section "${section.name}" returned ${quoteValue(rows)}; expected an array of rows.`,
        )
      const recentKeys = new Set([
        ...keys.slice(0, KNOWN_GOOD_KEY_COUNT),
        ...(knownGoodKeys.get(section) ?? []),
      ])
      knownGoodKeys.set(section, [...recentKeys].slice(0, KNOWN_GOOD_KEY_COUNT))
      return rows
    } catch (error) {
      throw new RebuildError('load', section.name, error)
    }
  }

  /** Any single key may fail for its own reasons, so the service counts as down only if two fail. */
  async function probeService({ section, keys }: SectionRequest<Section>): Promise<unknown> {
    const goodKeys = knownGoodKeys.get(section) ?? []
    const goodKeysOutsideBatch = goodKeys.filter((key) => !keys.includes(key))
    const firstKey = pickRandomKey([goodKeysOutsideBatch, goodKeys].find(({ length }) => length > 0) ?? keys)
    const otherKeys = keys.filter((key) => key !== firstKey)
    return callService({ section, keys: [firstKey] }).catch((error) => {
      if (otherKeys.length === 0) throw error
      return callService({ section, keys: [pickRandomKey(otherKeys)] })
    })
  }

  return {
    load: async (_, requests) => ({
      now: new Date(env.now()),
      rows: await Promise.all(requests.map(callService)),
    }),
    probe: (_, requests) => Promise.all(requests.map(probeService)),
  }
}
