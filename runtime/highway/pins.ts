import { ThorError } from '../../actors/core/error.ts'
import type { Key } from '../../actors/core/key.ts'
import type { DirtySet } from '../../actors/routing/dirty-set.ts'
import type { View } from '../../actors/view/view.ts'
import { AsyncCondition } from '../base/async-condition.ts'
import type { Environment } from '../base/environment.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { PinRecord } from '../ports/records.ts'
import type { DocumentStore } from '../ports/store.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'
import type { KeyScanner } from '../sweeps/key-scanner.ts'
import type { Highway } from './highway.ts'
import { PinnedJobs } from './pinned-jobs.ts'

const MAX_PINS = 1000
const RELOAD_INTERVAL_MS = 500
/** Beyond this many buffered dirty sets, all pinned keys of the view are rebuilt instead. */
const MAX_BUFFERED_DIRTY_SETS = 100

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly records: RecordCollection<PinRecord>
  readonly highway: Highway
  readonly keyScanner: KeyScanner
  readonly supervisor: TaskSupervisor
}

/** Keys whose every change creates a Highway job, in addition to its ordinary signal. */
export class Pins {
  readonly #dependencies: Dependencies
  readonly #jobs: PinnedJobs
  readonly #bufferedDirtySets: DirtySet[] = []
  /** Views with changes that are not in the buffer, so any of their pinned keys may be dirty. */
  readonly #overflowedViews = new Set<View>()
  readonly #changesBuffered = new AsyncCondition()
  /** By view name. Undefined until the first load. */
  #pinnedKeys: Map<string, Key[]> | undefined

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
    this.#jobs = new PinnedJobs(dependencies)
  }

  list(view: View): Promise<PinRecord[]> {
    return this.#dependencies.records.find({ view: view.name })
  }

  async pin(view: View, key: Key, reason: string | null): Promise<void> {
    const otherPins = (await this.list(view)).filter((pin) => pin.key !== key)
    if (otherPins.length >= MAX_PINS) {
      throw new ThorError(
        'too-many-pins',
        `View "${view.name}" already has the maximum of ${MAX_PINS} pinned keys. Unpin one first.`,
      )
    }
    await this.#dependencies.records.upsert([
      { id: `${view.name}/${key}`, set: { view: view.name, key, reason } },
    ])
  }

  async unpin(view: View, key: Key): Promise<void> {
    await this.#dependencies.records.remove([{ id: `${view.name}/${key}` }])
  }

  /** Only buffers `dirtySet`, so that a Redis outage never blocks the router. */
  enqueueDirtySet(dirtySet: DirtySet): void {
    if (this.#pinnedKeys && !this.#pinnedKeys.has(dirtySet.view.name)) return
    if (this.#bufferedDirtySets.length < MAX_BUFFERED_DIRTY_SETS && dirtySet.unroutableTables.size === 0)
      this.#bufferedDirtySets.push(dirtySet)
    else this.#overflowedViews.add(dirtySet.view)
    this.#changesBuffered.notifyAll()
  }

  async reload(): Promise<void> {
    const pinsByView = Map.groupBy(await this.#dependencies.records.find(), ({ view }) => view)
    this.#pinnedKeys = new Map([...pinsByView].map(([view, pins]) => [view, pins.map(({ key }) => key)]))
  }

  /** Turns the buffered changes into Highway jobs until `signal` aborts. */
  async run(signal: AbortSignal): Promise<void> {
    const { supervisor } = this.#dependencies
    await Promise.all([
      supervisor.runPeriodically('pins', RELOAD_INTERVAL_MS, signal, () => this.reload()),
      supervisor.runPeriodically('pinned jobs', RELOAD_INTERVAL_MS, signal, () =>
        this.#jobs.reenqueueLostJobs(),
      ),
      supervisor.runPeriodically('pinned changes', 0, signal, async () => {
        await this.#changesBuffered.waitUntil(
          () => this.#bufferedDirtySets.length + this.#overflowedViews.size > 0,
          signal,
        )
        if (!this.#pinnedKeys) await this.reload()
        await this.#flushBuffer()
      }),
    ])
  }

  async #flushBuffer(): Promise<void> {
    const dirtySetsByView = Map.groupBy(this.#bufferedDirtySets.splice(0), ({ view }) => view)
    const overflowedViews = new Set(this.#overflowedViews)
    const views = overflowedViews.union(dirtySetsByView)
    this.#overflowedViews.clear()
    try {
      for (const view of views) {
        const pinnedKeys = this.#pinnedKeys?.get(view.name) ?? []
        if (pinnedKeys.length === 0) continue
        const keys = overflowedViews.has(view)
          ? pinnedKeys
          : await this.#filterDirtyKeys(view, pinnedKeys, dirtySetsByView.get(view) ?? [])
        await this.#jobs.enqueue(view, keys)
      }
    } catch (error) {
      for (const view of views) this.#overflowedViews.add(view)
      throw error
    }
  }

  async #filterDirtyKeys(
    view: View,
    candidateKeys: readonly Key[],
    dirtySets: readonly DirtySet[],
  ): Promise<Key[]> {
    const keys = candidateKeys.filter((key) => dirtySets.some((dirtySet) => dirtySet.keys.has(key)))
    const fanOutsByRoute = Map.groupBy(
      dirtySets.flatMap(({ fanOuts }) => [...fanOuts]),
      ([route]) => route,
    )
    for (const [route, fanOuts] of fanOutsByRoute) {
      const values = fanOuts.flatMap(([, changedValues]) => [...changedValues])
      keys.push(
        ...(await this.#dependencies.keyScanner.lookUpKeys(view, route.id, values, {
          candidateKeys,
          limit: candidateKeys.length,
        })),
      )
    }
    return [...new Set(keys)]
  }
}
