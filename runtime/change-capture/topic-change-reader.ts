import pLimit from 'p-limit'
import { type CapturedTable, findCapturedTables, toTableChanges } from '../../actors/cdc/captured-tables.ts'
import type { TableChange } from '../../actors/routing/dirty-set.ts'
import type { RowChange } from '../../actors/view/change-topics.ts'
import type { Source } from '../../actors/view/source.ts'
import type { TopicReader, TopicSubscription } from '../messaging/external-topic-consumer.ts'
import type { Interruption } from '../ports/change-producer.ts'
import type {
  ChangeBatch,
  ChangeLogStatus,
  TopicCaptureState,
  TopicChangeSource,
} from '../ports/change-source.ts'
import type { SourceDatabase, TransactionToken } from '../ports/source-database.ts'
import { throwOnErrors } from '../ports/source-diagnostic.ts'
import { getChangeReaderName, getSourceStreamId } from '../state/stream-ids.ts'
import type { BatchHandler, CaptureDependencies, ChangeReader } from './change-reader.ts'
import { ProducerMonitor } from './producer-monitor.ts'
import type { SourceCheckpointer } from './source-checkpointer.ts'
import { TopicMonitor } from './topic-monitor.ts'

const INSPECTION_INTERVAL_MS = 2000
const TOPIC_POLL_INTERVAL_MS = 5000

interface Dependencies extends CaptureDependencies {
  readonly source: Source
  readonly database: SourceDatabase
  readonly changeSource: TopicChangeSource
  readonly checkpointer: SourceCheckpointer
}

interface DecodedChange {
  readonly changes: readonly TableChange[]
  /** The transactions to wait for. Undefined if the decoder did not name one. */
  readonly transactions: readonly TransactionToken[] | undefined
  /** The time of its message, if it is a table's last row in a snapshot. */
  readonly snapshotEndMs?: number
}

/** Reads a source's changes from the Kafka topics that an external tool, such as Debezium, writes. */
export class TopicChangeReader implements ChangeReader {
  readonly #dependencies: Dependencies
  readonly #producerMonitor: ProducerMonitor | undefined
  readonly #topicMonitor: TopicMonitor
  #tables: readonly CapturedTable[] = []

  constructor(dependencies: Dependencies) {
    const { changeSource, checkpointer } = dependencies
    const { producer } = changeSource
    const reportGap = (interruption: Interruption) => checkpointer.reportGap(interruption)
    const countMessages = (topics: readonly string[]) => this.#countMessages(topics)
    this.#dependencies = dependencies
    this.#producerMonitor = producer && new ProducerMonitor({ ...dependencies, producer, reportGap })
    this.#topicMonitor = new TopicMonitor({ ...dependencies, countMessages, reportGap })
  }

  async prepare(): Promise<void> {
    const { env, broker, source, changeSource } = this.#dependencies
    throwOnErrors(source, (await this.#inspect()).diagnostics)
    await changeSource.prepare()
    // An empty table has no topic, but a source with no topic at all suggests a wrong name.
    for (const topic of this.#topicNames) if (await broker.hasTopic(topic)) return
    env.log.warn(
      { topics: this.#topicNames },
      `No topic of "${source.name}" exists, so none of its changes arrive yet. Check the topic names and the connector that writes them.`,
    )
  }

  async read(handle: BatchHandler, signal: AbortSignal): Promise<void> {
    const { supervisor, topicConsumer, source, checkpointer } = this.#dependencies
    const serialize = pLimit(1)
    const consumers = new Map<string, Promise<void>>()
    const startMissingConsumers = () => {
      for (const topic of this.#topicNames) {
        consumers.getOrInsertComputed(topic, () =>
          topicConsumer.consume(
            this.#createTopicReader(topic, (batch) => serialize(handle, batch)),
            signal,
          ),
        )
      }
    }
    startMissingConsumers()
    const monitoring = this.#runMonitors(signal)
    // The topics do not report DDL, a new partition or, by default, a truncate.
    await supervisor.runPeriodically(`tables of ${source.name}`, INSPECTION_INTERVAL_MS, signal, async () => {
      const state = await this.#inspect()
      startMissingConsumers()
      if (state.diagnostics.length > 0) {
        await checkpointer.markUnsafe()
        throwOnErrors(source, state.diagnostics)
      } else {
        await checkpointer.verifyContinuity(state, { initialCause: 'Reading of its topics began.' })
      }
    })
    await Promise.all([monitoring, ...consumers.values()])
  }

  async getLogStatus(): Promise<ChangeLogStatus | undefined> {
    return this.#producerMonitor?.getLogStatus()
  }

  /** Waits for a router to record any DDL, for the producer if it can be observed, and then for the topics' messages. */
  async createCatchUpCheck(): Promise<() => Promise<boolean>> {
    const { checkpointer } = this.#dependencies
    await this.#inspect()
    const topics = this.#topicNames
    const isPublished = this.#producerMonitor?.createCatchUpCheck(() => this.#countMessages(topics))
    let isSchemaRecorded = false
    let isConsumed: (() => Promise<boolean>) | undefined
    return async () => {
      isSchemaRecorded ||= !(await checkpointer.hasUnrecordedChanges(await this.#inspect()))
      if (!isSchemaRecorded) return false
      if (!isConsumed && isPublished && !(await isPublished())) return false
      isConsumed ??= await this.#dependencies.topicConsumer.createCatchUpCheck(
        topics.map((topic) => this.#getSubscription(topic)),
      )
      return isConsumed()
    }
  }

  async #runMonitors(signal: AbortSignal): Promise<void> {
    const producerMonitor = this.#producerMonitor
    await Promise.all([
      producerMonitor &&
        this.#runMonitor('connector', INSPECTION_INTERVAL_MS, signal, () =>
          producerMonitor.poll(this.#tables),
        ),
      this.#runMonitor('topics', TOPIC_POLL_INTERVAL_MS, signal, () =>
        this.#topicMonitor.poll(this.#topicNames, producerMonitor?.lastObservation),
      ),
    ])
  }

  /** The part `<subject> of <source>` fails while `listProblems` returns any. Each new list raises the alarm. */
  #runMonitor(
    subject: string,
    intervalMs: number,
    signal: AbortSignal,
    listProblems: () => Promise<string[]>,
  ): Promise<void> {
    const { env, supervisor, source } = this.#dependencies
    let lastMessage = ''
    return supervisor.runPeriodically(`${subject} of ${source.name}`, intervalMs, signal, async () => {
      const message = (await listProblems()).join(' ')
      if (message && message !== lastMessage)
        env.log.error({ alarm: 'connector', source: source.name }, message)
      lastMessage = message
      if (message) throw new Error(message)
    })
  }

  #countMessages(topics: readonly string[]): Promise<number> {
    return this.#dependencies.topicConsumer.countMessages(topics.map((topic) => this.#getSubscription(topic)))
  }

  get #topicNames(): string[] {
    return [...new Set(this.#tables.flatMap(({ topics }) => topics))]
  }

  async #inspect(): Promise<TopicCaptureState> {
    const state = await this.#dependencies.changeSource.inspect()
    this.#tables = state.tables
    return state
  }

  #getSubscription(topic: string): TopicSubscription {
    return { name: getChangeReaderName(this.#dependencies.source, topic), topic }
  }

  #createTopicReader(topic: string, handle: BatchHandler): TopicReader<DecodedChange[]> {
    const { format } = this.#dependencies.changeSource
    const getColumns = (change: RowChange) =>
      findCapturedTables(this.#tables, topic, change).flatMap(({ columns }) => columns)
    return {
      ...this.#getSubscription(topic),
      decodeMessage: async ({ key, value, headers, atMs }) => {
        const rowChanges = await format.decode({ topic, key, value, headers, getColumns })
        return rowChanges.map((rowChange) => ({
          ...this.#toDecodedChange(topic, rowChange),
          snapshotEndMs: rowChange.endsSnapshot ? atMs : undefined,
        }))
      },
      handleItems: async (messages, atMs) => {
        const decoded = messages.flat()
        const snapshotEndMs = decoded.findLast((change) => change.snapshotEndMs !== undefined)?.snapshotEndMs
        if (snapshotEndMs !== undefined) await this.#startEpochAfterSnapshot(topic, snapshotEndMs)
        await handle(await this.#toBatch(decoded, atMs))
      },
    }
  }

  /** A connector whose offsets were reset resumes from a new snapshot, which does not show the deletes that it skips. */
  async #startEpochAfterSnapshot(topic: string, snapshotEndMs: number): Promise<void> {
    const { checkpoints, checkpointer, source } = this.#dependencies
    const stream = (await checkpoints.listStreams()).find(({ id }) => id === getSourceStreamId(source))
    // The sweep of a later epoch covers it, as does the first load.
    if (stream && stream.atMs < snapshotEndMs)
      await checkpointer.startEpoch(`The connector wrote a snapshot to ${topic}, which omits deleted rows.`)
  }

  #toDecodedChange(topic: string, rowChange: RowChange): DecodedChange {
    const { changeSource } = this.#dependencies
    const { table, transaction } = rowChange
    if (table === undefined && Array.isArray(changeSource.format.topics)) {
      throw new Error(
        `decode() returned a change with no "table" for topic "${topic}"; it is required when "topics" is a list.`,
      )
    }
    const changes = toTableChanges(this.#tables, topic, rowChange)
    if (transaction === undefined) return { changes, transactions: undefined }
    return {
      changes,
      transactions: transaction === 'visible' ? [] : [changeSource.parseTransactionId(transaction)],
    }
  }

  async #toBatch(decoded: readonly DecodedChange[], atMs: number): Promise<ChangeBatch> {
    const watched = decoded.filter(({ changes }) => changes.length > 0)
    const named = watched.flatMap(({ transactions }) => transactions ?? [])
    // A change that names no transaction may belong to any that is still active.
    const hasUnnamed = watched.some(({ transactions }) => transactions === undefined)
    const active = hasUnnamed ? await this.#dependencies.database.listActiveTransactions() : []
    return {
      changes: watched.flatMap(({ changes }) => changes),
      transactions: [...new Set([...named, ...active])],
      atMs,
    }
  }
}
