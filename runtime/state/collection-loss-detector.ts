import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { CollectionLocation } from '../ports/sentinel.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'
import {
  COUNTER_POSITION_KEY,
  getOutputLocation,
  readSentinelStatus,
  type SentinelDependencies,
} from './sentinels.ts'
import { getCollectionStreamId, getTopicStreamId, REWIND_POSITION } from './stream-ids.ts'

const CHECK_INTERVAL_MS = 1000
/** Added when a rebuild has erased the counter, to exceed any value that another process has yet to checkpoint. */
const ERASED_COUNTER_INCREMENT = 1000

interface Dependencies extends SentinelDependencies {
  readonly env: Environment
  readonly supervisor: TaskSupervisor
  readonly views: readonly View[]
}

interface WatchedCollection {
  readonly location: CollectionLocation
  /** Resolves once the request to refill the collection is durable. */
  reportLoss(): Promise<void>
  /** As of this process's last check. */
  counter?: number
}

/**
 * Detects that the collection of an output or an inbox was emptied, dropped or restored, alone or with its store.
 * Each check increments the counter of the collection's sentinel, and then copies it to a checkpoint.
 */
export class CollectionLossDetector {
  readonly #dependencies: Dependencies
  readonly #collections: readonly WatchedCollection[]

  constructor(dependencies: Dependencies) {
    const { views } = dependencies
    const inboxes = views.flatMap(({ sources }) => sources.filter(({ kind }) => kind === 'inbox'))
    this.#dependencies = dependencies
    this.#collections = [
      ...views.flatMap((view) =>
        view.outputs.map((output) => this.#watchOutput(getOutputLocation(view, output))),
      ),
      ...[...new Set(inboxes.map(({ name }) => name))].map((name) => this.#watchInbox(name)),
    ]
  }

  /** Call it at startup, so that a loss while Thor was stopped is known before anything is served. */
  async checkAll(): Promise<void> {
    await Promise.all(this.#collections.map((collection) => this.#check(collection)))
  }

  /** Each store has its own loop, so that an outage of one does not delay the others. */
  async run(signal: AbortSignal): Promise<void> {
    const collectionsByStore = Map.groupBy(this.#collections, ({ location }) => location.store)
    await Promise.all(
      [...collectionsByStore].map(([storeName, collections]) =>
        this.#dependencies.supervisor.runPeriodically(
          storeName === undefined ? 'collections' : `store ${storeName}`,
          CHECK_INTERVAL_MS,
          signal,
          async () => void (await Promise.all(collections.map((collection) => this.#check(collection)))),
        ),
      ),
    )
  }

  async #check(collection: WatchedCollection): Promise<void> {
    const { env, store, checkpoints } = this.#dependencies
    const { location } = collection
    const { sentinel, checkpoint, hasLostWrites } = await readSentinelStatus(this.#dependencies, location)
    if (!sentinel) {
      // It starts behind its checkpoint and is reported afterwards, so neither a crash nor a second loss is missed.
      await store.createSentinel(location, env.generateId())
      return this.#check(collection)
    }
    if (hasLostWrites) await collection.reportLoss()
    // Another process is advancing the counter, and one per interval is enough.
    else if (collection.counter !== undefined && collection.counter < (checkpoint ?? 0)) {
      collection.counter = checkpoint
      return
    }

    const increment = sentinel.counter === undefined ? ERASED_COUNTER_INCREMENT : 1
    const counter = Math.max(sentinel.counter ?? 0, checkpoint ?? 0) + increment
    const revision = hasLostWrites ? env.generateId() : sentinel.revision
    if (!(await store.updateSentinel(location, sentinel, { revision, counter }))) return
    collection.counter = counter
    const streamId = getCollectionStreamId(location)
    if (checkpoint === undefined)
      await checkpoints.initializePosition(streamId, COUNTER_POSITION_KEY, String(counter))
    else
      await checkpoints.advancePosition(streamId, COUNTER_POSITION_KEY, String(checkpoint), String(counter))
  }

  #watchOutput(location: CollectionLocation): WatchedCollection {
    const cause = `The collection of output "${location.name}" was emptied, dropped or restored.`
    const reportLoss = () =>
      this.#dependencies.checkpoints.recordGap(getCollectionStreamId(location), cause, { emptied: true })
    return { location, reportLoss }
  }

  /** Only its topic can refill an inbox. The topic's reader finds the gap, raises the alarm and rewinds. */
  #watchInbox(name: string): WatchedCollection {
    const { checkpoints } = this.#dependencies
    const streamId = getTopicStreamId(name)
    async function reportLoss(): Promise<void> {
      const partitions = (await checkpoints.getPositions(streamId)).keys()
      const positions = new Map(partitions.map((partition) => [partition, String(REWIND_POSITION)]))
      await checkpoints.resetPositions(streamId, positions)
    }
    // Every entry has a string `_id`, so no message can overwrite an integer sentinel.
    return { location: { name: `_thor.${name}`, keyType: 'integer' }, reportLoss }
  }
}
