import { ThorError } from '../../actors/core/error.ts'
import { parseKey } from '../../actors/core/key.ts'
import { assertSectionsExist, getDatabaseSources, getView } from '../../actors/view/accessors.ts'
import { type Config, compileViews } from '../../actors/view/config.ts'
import type { View } from '../../actors/view/view.ts'
import { throwOnErrors } from '../../runtime/ports/source-diagnostic.ts'
import { createSystemEnvironment } from '../../runtime/process/environment.ts'
import { openEmbedded } from '../../runtime/process/profiles/embedded.ts'
import { Thor } from '../../runtime/process/thor.ts'
import { waitUntilSettled } from './idle-detector.ts'
import { SourceClock } from './source-clock.ts'

type Builder = Config['views'][number] & { readonly documents?: object }
type OutputName<V> = V extends { readonly documents?: infer Documents } ? keyof Documents & string : never
type OutputDocument<V, Name> = V extends { readonly documents?: infer Documents }
  ? Documents[Name & keyof Documents]
  : never

export interface TestOptions<V extends Builder = Builder> {
  readonly views: readonly V[]
  /** Creates the tables of every source, and any initial rows. */
  readonly sql: string
  /** Freezes the clock at this time. If omitted, the real clock runs until `setClock` is called. */
  readonly now?: Date
  /** The timeout of `settled`. The default is 20 seconds. */
  readonly timeoutMs?: number
}

export interface TestThor<V extends Builder = Builder> {
  /** Runs any number of statements. */
  script(text: string): Promise<void>
  /** Runs one statement, with `$1` and so on for its values, and returns its rows. */
  sql(text: string, values?: unknown[]): Promise<Record<string, unknown>[]>
  /** Freezes the clock at `moment`, for the views and for `now()` in SQL. */
  setClock(moment: Date): Promise<void>
  advanceClock(ms: number): Promise<void>
  /** Sends a message, as JSON, on a topic that the views read. Rejects if it does not match the topic's schema. */
  publish(topic: string, message: unknown, key?: string): Promise<void>
  /** Reads a section again for every key, as its `refresh` schedule would. */
  refresh(view: string, section: string): Promise<void>
  /** Resolves once every change and due wake-up has been stored. Rejects, with the cause, if a key failed. */
  settled(): Promise<void>
  /** Waits until settled, and returns the stored fields, or null if the key is not live. */
  document<Name extends OutputName<V>>(
    output: Name,
    key: string | number | bigint,
  ): Promise<OutputDocument<V, Name> | null>
  close(): Promise<void>
}

const SILENT_LOGGER = { info() {}, warn() {}, error() {} }

/** Runs views inside the test's process, on the same router and actors as a cluster, with no servers. */
export async function testViews<V extends Builder>(options: TestOptions<V>): Promise<TestThor<V>> {
  const { now, timeoutMs = 20_000 } = options
  const views = compileViews(options)
  const embedded = await openEmbedded(createSystemEnvironment(SILENT_LOGGER), views)
  const { database, sql, script } = embedded
  const { broker, getConnector } = embedded.ports
  // The background audit would repair what a wrong route misses, and so let its test pass.
  const thor = new Thor(embedded.ports, views, { partitions: 1, auditRate: 0 })
  const settled = () => waitUntilSettled(thor.services, timeoutMs)
  const close = () => thor.stop().then(embedded.close)

  try {
    const clock = await SourceClock.install(sql)
    if (now) await clock.set(now)
    // The output of pg_dump empties the search path.
    await script(`${options.sql}\n; reset search_path`)
    // A query that `thor start` would reject fails the test too.
    for (const source of getDatabaseSources(views))
      throwOnErrors(source, await getConnector(source).checkConfiguration())
    const topics = getTopics(views)
    for (const { name } of topics) await broker.ensureTopic(name, 1)
    await thor.start('embedded')
    await settled()
    return {
      script,
      sql,
      settled,
      close,
      setClock: (moment) => clock.set(moment),
      advanceClock: async (ms) => clock.set(new Date(Number(await database.getCurrentTime()) + ms)),
      async publish(name, message, key) {
        const topic = topics.find((candidate) => candidate.name === name)
        if (!topic) throw new ThorError('bad-request', `publish(): no view reads the topic "${name}".`)
        const value = Buffer.from(JSON.stringify(message))
        await topic.read(value)
        await broker.publish(name, [{ partition: 0, key: key === undefined ? key : Buffer.from(key), value }])
      },
      async refresh(view, section) {
        assertSectionsExist(getView(views, view), [section])
        const request = { view, cause: 'refresh', sections: [section], lane: 'fanout', rate: null } as const
        await thor.services.sweeps.start([
          { ...request, id: `test/${view}/${section}`, selector: { kind: 'all' } },
        ])
      },
      async document(name, value) {
        const { view, output } = getOutput(views, name)
        const key = parseKey(view.keyType, value)
        await settled()
        const stored = (await embedded.ports.store.getCollection(view, output).readDocuments([key])).get(key)
        return stored?.stamp?.live ? (stored.fields as never) : null
      },
    }
  } catch (error) {
    await close()
    throw error
  }
}

const getTopics = (views: readonly View[]) =>
  views
    .flatMap((view) => view.sections)
    .flatMap(({ source, topicRoutes }) => [...topicRoutes, ...(source.kind === 'inbox' ? [source] : [])])
    .map(({ topic }) => topic)

function getOutput(views: readonly View[], name: string) {
  const outputs = views.flatMap((view) => view.outputs.map((output) => ({ view, output })))
  const match = outputs.find(({ output }) => output.name === name)
  if (match) return match
  const outputNames = outputs.map(({ output }) => output.name).join(', ')
  throw new ThorError(
    'bad-request',
    `document(): output "${name}" not found; expected one of: ${outputNames}.`,
  )
}
