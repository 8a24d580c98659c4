import { ThorError } from '../../actors/core/error.ts'
import { type Key, quoteValue, toKey } from '../../actors/core/key.ts'
import { buildFields, type SourceReadResult, UNKNOWN_TIME } from '../../actors/document/build.ts'
import { RebuildError } from '../../actors/document/rebuild-error.ts'
import { type Row, type Section, type SectionSet, unionSections } from '../../actors/view/section.ts'
import type { DatabaseSource, Source } from '../../actors/view/source.ts'
import type { View } from '../../actors/view/view.ts'
import { bisectFailures } from '../base/batching.ts'
import { withTimeout } from '../base/timeout.ts'
import type { HealthRegistry } from '../observability/health-registry.ts'
import type { Metrics } from '../observability/metrics.ts'
import type { SectionRequest } from '../ports/source-database.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'
import {
  createSectionLoader,
  type LoaderDependencies,
  type SectionLoader,
  type SectionRequests,
} from './section-loader.ts'

/** How long an urgent batch waits for a secondary source, which is any source other than the root's. */
const SECONDARY_SOURCE_TIMEOUT_MS = 2000

export interface SectionReadRequest {
  readonly key: Key
  readonly sections: SectionSet
}

/** Only a rebuild counts in the metrics. An `explanation` of one key has no effect on health or outages either. */
export type ReadPurpose = 'urgent-rebuild' | 'background-rebuild' | 'audit' | 'explanation'

const isRebuild = (purpose: ReadPurpose) => purpose === 'urgent-rebuild' || purpose === 'background-rebuild'

interface ReadBatch {
  readonly view: View
  readonly purpose: ReadPurpose
  readonly results: ReadonlyMap<Key, SourceReadResult>
}

interface Dependencies extends LoaderDependencies {
  readonly health: HealthRegistry
  readonly supervisor: TaskSupervisor
  readonly metrics: Metrics
  /** Stops the background probes. */
  readonly signal: AbortSignal
}

/**
 * Reads the sections of a batch of keys: all sources concurrently, and each section in one call.
 * A process has exactly one, because it owns the concurrency limit and the outage probe of each source.
 */
export class SourceReader {
  readonly #dependencies: Dependencies
  readonly #loaders = new Map<string, SectionLoader>()
  /** By health part: each secondary source that is down, with the latest requests to probe it with. */
  readonly #outages = new Map<string, SectionRequests>()

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Rejects only if the root's source is down. Any other failure is reported in the results. */
  async read(
    view: View,
    requests: readonly SectionReadRequest[],
    purpose: ReadPurpose,
  ): Promise<Map<Key, SourceReadResult>> {
    const results = new Map(
      requests.map(({ key }): [Key, SourceReadResult] => [key, { now: UNKNOWN_TIME, rows: new Map() }]),
    )
    const batch = { view, purpose, results }
    await Promise.all(
      view.sources.map((source) =>
        source.name === view.root.source.name
          ? this.#loadSource(batch, source, requests)
          : this.#loadSecondarySource(batch, source, requests),
      ),
    )
    for (const result of results.values()) {
      clearErrorIfNotLive(view, result)
      if ((result.error || result.missing) && isRebuild(purpose))
        this.#dependencies.metrics.recordSectionErrors(view, result)
    }
    return results
  }

  getLoader(source: Source): SectionLoader {
    return this.#loaders.getOrInsertComputed(source.name, () =>
      createSectionLoader(this.#dependencies, source),
    )
  }

  /** Rejects if the source is down. Once `abortSignal` aborts, it no longer modifies the results. */
  async #loadSource(
    { view, purpose, results }: ReadBatch,
    source: Source,
    requests: readonly SectionReadRequest[],
    abortSignal?: AbortSignal,
  ): Promise<void> {
    const { env, metrics } = this.#dependencies
    const loader = this.getLoader(source)
    const getResult = (key: Key) => results.get(key) as SourceReadResult

    async function loadSubset(subset: readonly SectionReadRequest[]): Promise<void> {
      const sectionRequests = groupBySection(view, source, subset)
      if (sectionRequests.length === 0) return
      const startedAtMs = env.now()
      const { now, rows, durationsMs } = await loader.load(view, sectionRequests)
      const totalMs = env.now() - startedAtMs
      if (abortSignal?.aborted) return
      // Grouping may throw, and a result must hold either a whole snapshot with its clock, or nothing of it.
      const groupedRows = sectionRequests.map((request, index) =>
        groupRowsByKey(view, request, rows[index] ?? []),
      )
      for (const [index, { section, keys }] of sectionRequests.entries()) {
        for (const [key, keyRows] of groupedRows[index] ?? []) getResult(key).rows.set(section.name, keyRows)
        if (isRebuild(purpose))
          metrics.recordSectionLoad(view, section, keys.length, durationsMs?.[index] ?? totalMs)
      }
      if (source.name === view.root.source.name) for (const { key } of subset) getResult(key).now = now
    }

    async function throwIfOutage(error: unknown): Promise<void> {
      if (error instanceof ThorError && error.code === 'unsafe-source') throw error
      await loader.probe(view, groupBySection(view, source, requests))
      abortSignal?.throwIfAborted()
    }

    await bisectFailures(requests, loadSubset, throwIfOutage, ({ key }, error) => {
      getResult(key).error =
        error instanceof RebuildError ? error : new RebuildError('load', source.name, error)
    })
  }

  /** Never rejects. If the source is down, its sections are reported as missing. */
  async #loadSecondarySource(
    batch: ReadBatch,
    source: Source,
    allRequests: readonly SectionReadRequest[],
  ): Promise<void> {
    const { env } = this.#dependencies
    const { view, purpose, results } = batch
    const sections = unionSections(getSourceSections(view, source).map(({ bit }) => bit))
    const requests = allRequests.filter((request) => request.sections & sections)
    if (requests.length === 0) return
    const load = (abortSignal: AbortSignal) => this.#loadSource(batch, source, requests, abortSignal)
    const loadWithTimeout = () =>
      purpose === 'urgent-rebuild'
        ? withTimeout(env, SECONDARY_SOURCE_TIMEOUT_MS, `Read from source "${source.name}"`, load)
        : this.#loadWhileResponsive(source, load)
    const isLoaded = await (purpose === 'explanation'
      ? loadWithTimeout().then(
          () => true,
          () => false,
        )
      : this.#loadUnlessDown(view, source, requests, loadWithTimeout))
    if (isLoaded) return
    for (const { key } of requests) {
      const result = results.get(key) as SourceReadResult
      result.missing = { sections: sections | (result.missing?.sections ?? 0n), source: source.name }
    }
  }

  /** A circuit breaker: after a failure, it returns false without calling `load`, until a probe succeeds. */
  async #loadUnlessDown(
    view: View,
    source: Source,
    requests: readonly SectionReadRequest[],
    load: () => Promise<void>,
  ): Promise<boolean> {
    const part = `source ${source.name} of ${view.name}`
    if (!this.#outages.has(part)) {
      try {
        await load()
        return true
      } catch (error) {
        const backoffMs = this.#dependencies.health.reportFailure(part, error)
        if (!this.#outages.has(part)) void this.#probeUntilRecovered(part, view, source, backoffMs)
      }
    }
    this.#outages.set(part, groupBySection(view, source, requests))
    return false
  }

  /** A background batch may be slow, so it is abandoned only when its database stops answering pings. */
  async #loadWhileResponsive(
    source: Source,
    load: (abortSignal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    const { env, getDatabase } = this.#dependencies
    const finished = new AbortController()
    async function pingUntilFinished(database: DatabaseSource): Promise<void> {
      for (;;) {
        await env.sleep(SECONDARY_SOURCE_TIMEOUT_MS, finished.signal)
        if (finished.signal.aborted) return
        await withTimeout(env, SECONDARY_SOURCE_TIMEOUT_MS, `Ping of source "${database.name}"`, () =>
          getDatabase(database).getCurrentTime(),
        )
      }
    }
    try {
      // Calls to a service have their own timeout.
      await Promise.race([
        load(finished.signal),
        ...(source.kind === 'database' ? [pingUntilFinished(source)] : []),
      ])
    } finally {
      finished.abort()
    }
  }

  /** Runs in the background, so that no batch waits for a timeout while the source is down. */
  async #probeUntilRecovered(part: string, view: View, source: Source, backoffMs: number): Promise<void> {
    const { env, supervisor, signal } = this.#dependencies
    await env.sleep(backoffMs, signal)
    await supervisor
      .retryWithBackoff(part, signal, () => this.getLoader(source).probe(view, this.#outages.get(part) ?? []))
      .catch(() => {})
    this.#outages.delete(part)
  }
}

/** A key that is not live needs no other section, and external systems often fail for a removed key. */
function clearErrorIfNotLive(view: View, result: SourceReadResult): void {
  const { error } = result
  if (!error) return
  const livenessSections = view.sections.filter(({ bit }) => bit & view.livenessSections)
  if (!livenessSections.every(({ name }) => result.rows.has(name))) return
  try {
    const { live, wakeAt } = buildFields(view, [], result)
    // A key that is live keeps its error, and still needs the wake-up that will remove it.
    result.error = live ? new RebuildError(error.phase, error.subject, error.cause, wakeAt) : undefined
  } catch {
    // Keep the original error.
  }
}

const getSourceSections = (view: View, source: Source) =>
  view.sections.filter((section) => section.source.name === source.name)

function groupBySection(
  view: View,
  source: Source,
  requests: readonly SectionReadRequest[],
): SectionRequests {
  return getSourceSections(view, source)
    .map((section) => ({
      section,
      keys: requests.filter(({ sections }) => sections & section.bit).map(({ key }) => key),
    }))
    .filter(({ keys }) => keys.length > 0)
}

/** Drops the rows of any key that was not requested. */
function groupRowsByKey(view: View, { section, keys }: SectionRequest<Section>, rows: readonly Row[]) {
  const rowsByKey = new Map(keys.map((key): [Key, object[]] => [key, []]))
  for (const { key: keyValue, ...columns } of rows) {
    const key = toKey(view.keyType, keyValue)
    if (key === undefined) {
      const message = `Section "${section.name}" returned a row whose "key" is ${quoteValue(keyValue)}; expected a valid ${view.keyType} key.`
      throw new RebuildError('load', section.name, message)
    }
    rowsByKey.get(key)?.push(columns)
  }
  return rowsByKey
}
