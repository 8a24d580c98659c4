import { DirtySet, type TableChange } from '../../actors/routing/dirty-set.ts'
import { getWatchedRoutes } from '../../actors/routing/watched-routes.ts'
import { getDatabaseSources } from '../../actors/view/accessors.ts'
import type { DatabaseSource, Source } from '../../actors/view/source.ts'
import type { View } from '../../actors/view/view.ts'
import type { Options } from '../base/options.ts'
import type { CapturedBatch, ChangeCapture } from '../change-capture/change-capture.ts'
import { describeSweep, startSectionSweeps } from '../change-capture/recovery.ts'
import type { Pins } from '../highway/pins.ts'
import type { ExternalTopicConsumer, TopicReader } from '../messaging/external-topic-consumer.ts'
import { encodeSignals } from '../messaging/signal-codec.ts'
import type { Metrics } from '../observability/metrics.ts'
import type { Broker } from '../ports/broker.ts'
import type { DocumentStore } from '../ports/store.ts'
import type { CheckpointStore } from '../state/checkpoint-store.ts'
import { getSignalsTopic, getSourceStreamId } from '../state/stream-ids.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'
import type { TaskSupervisor } from '../supervision/task-supervisor.ts'
import { startFanOuts } from '../sweeps/fan-outs.ts'
import { createExternalTopicReaders, type DirtyKey } from './external-topic-readers.ts'

const TOPIC_POLL_INTERVAL_MS = 5000

interface Dependencies {
  readonly broker: Broker
  readonly store: DocumentStore
  readonly getChangeCapture: (source: DatabaseSource) => ChangeCapture
  readonly topicConsumer: ExternalTopicConsumer
  readonly checkpoints: CheckpointStore
  readonly sweeps: SweepRepository
  readonly pins: Pins
  readonly supervisor: TaskSupervisor
  readonly metrics: Metrics
  readonly views: readonly View[]
  readonly options: Pick<Options, 'namespace' | 'partitions' | 'sweepRate'>
}

/** Turns changed rows and external messages into signals, and into sweeps where a change fans out. */
export class Router {
  /** By source name: the commit time of the batch that is being published. Infinity between batches. */
  readonly pendingSinceMs = new Map<string, number>()
  /** For the topic routes and the inboxes. */
  readonly topicReaders: readonly TopicReader[]
  readonly #dependencies: Dependencies
  readonly #signalsTopic: string
  #partitionCount = 0

  constructor(dependencies: Dependencies) {
    const { views, store, options } = dependencies
    this.#dependencies = dependencies
    this.#signalsTopic = getSignalsTopic(options.namespace)
    this.topicReaders = createExternalTopicReaders(views, store, (keys, atMs) =>
      this.#publishDirtyKeys(keys, atMs),
    )
  }

  /** Rejects if the configuration of a source would lose changes. */
  async prepare(): Promise<void> {
    const { getChangeCapture, views } = this.#dependencies
    for (const source of getDatabaseSources(views)) await getChangeCapture(source).prepare()
    await this.#ensureSignalsTopic()
  }

  async run(signal: AbortSignal): Promise<void> {
    const { getChangeCapture, topicConsumer, supervisor, views } = this.#dependencies
    await Promise.all([
      // An operator may add partitions to the topic, or delete it.
      supervisor.runPeriodically('signals topic', TOPIC_POLL_INTERVAL_MS, signal, () =>
        this.#ensureSignalsTopic(),
      ),
      ...getDatabaseSources(views).map((source) =>
        getChangeCapture(source).run((batch) => this.#routeBatch(source, batch, signal), signal),
      ),
      ...this.topicReaders.map((reader) => topicConsumer.consume(reader, signal)),
      topicConsumer.consumeReplays(signal),
    ])
  }

  /** The source's checkpoint moves past `batch` only after this resolves. */
  async #routeBatch(source: Source, batch: CapturedBatch, signal: AbortSignal): Promise<void> {
    const { supervisor, metrics, views } = this.#dependencies
    metrics.changes.inc({ source: source.name }, batch.changes.length)
    const changesByTable = Map.groupBy(batch.changes, ({ table }) => table)
    const dirtySets = views
      .map((view) => this.#matchRoutes(view, source, changesByTable))
      .filter(({ isEmpty }) => !isEmpty)
    try {
      if (dirtySets.length === 0) return
      this.pendingSinceMs.set(source.name, batch.atMs)
      await supervisor.retryWithBackoff(`router of ${source.name}`, signal, async () => {
        // A database may stream a commit before it is visible. A rebuild in between would read the old row.
        await batch.waitUntilVisible()
        await Promise.all(dirtySets.map((dirtySet) => this.#publishDirtySet(dirtySet, batch.atMs)))
        await this.#recoverUnroutableTables(source, dirtySets)
      })
    } finally {
      this.pendingSinceMs.set(source.name, Infinity)
    }
  }

  async #recoverUnroutableTables(source: Source, dirtySets: readonly DirtySet[]): Promise<void> {
    const { checkpoints, sweeps, options } = this.#dependencies
    for (const table of new Set(dirtySets.flatMap(({ unroutableTables }) => [...unroutableTables]))) {
      const views = dirtySets
        .filter(({ unroutableTables }) => unroutableTables.has(table))
        .map(({ view }) => view)
      const sections = getWatchedRoutes(views, source)
        .filter(({ route }) => route.table === table)
        .map(({ view, route }) => ({ view: view.name, section: route.section.name }))
      await startSectionSweeps(sweeps, { sections, isLoss: true }, options.sweepRate)
      const cause = `The table ${table} was truncated, or its changes lack a column that a route needs.`
      await checkpoints.recordLoss(getSourceStreamId(source), cause, describeSweep(sections))
    }
  }

  #matchRoutes(
    view: View,
    source: Source,
    changesByTable: ReadonlyMap<string, readonly TableChange[]>,
  ): DirtySet {
    const dirtySet = new DirtySet(view)
    for (const route of view.boundRoutes) {
      if (route.section.source.name !== source.name) continue
      let matchCount = 0
      for (const change of changesByTable.get(route.table) ?? [])
        if (dirtySet.add(route, change)) matchCount++
      if (matchCount > 0)
        this.#dependencies.metrics.routedChanges.inc({ view: view.name, route: route.id }, matchCount)
    }
    return dirtySet
  }

  async #publishDirtyKeys(dirtyKeys: readonly DirtyKey[], atMs: number): Promise<void> {
    for (const [view, viewKeys] of Map.groupBy(dirtyKeys, ({ view }) => view)) {
      const dirtySet = new DirtySet(view)
      for (const { key, section } of viewKeys) dirtySet.addKey(key, section.bit)
      await this.#publishDirtySet(dirtySet, atMs)
      for (const [{ name }, { length }] of Map.groupBy(viewKeys, ({ section }) => section))
        this.#dependencies.metrics.routedChanges.inc({ view: view.name, route: `${name}.topic` }, length)
    }
  }

  /** Resolves once the signals are durable in Kafka, and the fan-outs in the store. */
  async #publishDirtySet(dirtySet: DirtySet, atMs: number): Promise<void> {
    const { broker, sweeps, pins } = this.#dependencies
    pins.enqueueDirtySet(dirtySet)
    await Promise.all([
      broker.publish(this.#signalsTopic, encodeSignals(dirtySet, atMs, this.#partitionCount)),
      startFanOuts(sweeps, dirtySet, atMs),
    ])
  }

  async #ensureSignalsTopic(): Promise<void> {
    const { broker, options } = this.#dependencies
    this.#partitionCount = await broker.ensureTopic(this.#signalsTopic, options.partitions)
  }
}
