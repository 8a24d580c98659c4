import { dirname, resolve } from 'node:path'
import { getErrorMessage, ThorError } from '../../../actors/core/error.ts'
import type { View } from '../../../actors/view/view.ts'
import type { Store } from '../../../runtime/ports/store.ts'
import { createSystemEnvironment } from '../../../runtime/process/environment.ts'
import { createDevelopmentProfile } from '../../../runtime/process/profiles/development.ts'
import { SourceConnectors } from '../../../runtime/process/profiles/source-connectors.ts'
import { parseLocalSettings } from '../../../runtime/process/settings.ts'
import { Thor } from '../../../runtime/process/thor.ts'
import { serve } from '../../http/serve.ts'
import { ConfigWatcher } from '../common/config-watcher.ts'
import { formatDiagnostics } from '../common/diagnostics.ts'
import { createShutdownSignal } from '../common/exit.ts'
import { loadViews } from '../common/load-views.ts'
import { createLogger } from '../common/logger.ts'
import { checkConnectors } from './check.ts'

/** A failed load is retried without a file change, since the fix may be made in the database. */
const RETRY_DELAY_MS = 2000
const POLL_INTERVAL_MS = 50

interface DevOptions {
  readonly config: string
  readonly maxKeys: number
}

/** One version of the views, being served. */
interface DevServer {
  /** Prints the summary, once, when the first load has finished. */
  printSummaryIfReady(): Promise<void>
  stop(): Promise<void>
}

export async function runDev({ config, maxKeys }: DevOptions): Promise<void> {
  if (!Number.isSafeInteger(maxKeys) || maxKeys < 1) {
    throw new ThorError('bad-request', `--max-keys is ${maxKeys}; expected an integer above 0.`)
  }
  const settings = parseLocalSettings(process.env)
  const logger = createLogger(settings.logLevel ?? 'warn')
  const env = createSystemEnvironment(logger)
  const signal = createShutdownSignal()
  const configFiles = new Set([resolve(config)])
  const watcher = new ConfigWatcher()
  let server: DevServer | undefined
  let lastErrorText = ''

  /** The running views are stopped only after the new ones have passed every check. */
  async function reload(): Promise<void> {
    const views = await loadViews(config, configFiles).finally(() =>
      watcher.watch([...configFiles].map(dirname)),
    )
    await using resources = new AsyncDisposableStack()
    const connectors = resources.use(
      new SourceConnectors({ env, variables: process.env, views, isReadOnly: true }),
    )
    const diagnostics = await checkConnectors(await connectors.connect())
    if (diagnostics.some(({ severity }) => severity === 'error'))
      throw new Error(formatDiagnostics(diagnostics))
    if (diagnostics.length > 0) console.log(formatDiagnostics(diagnostics))
    const { ports, sampledViews, assertKeysSampled } = await createDevelopmentProfile(
      env,
      views,
      connectors,
      maxKeys,
    )

    await server?.stop()
    server = undefined
    const thor = new Thor(ports, views)
    const { url, stop } = await serve(thor, settings, { logger, validateKeys: assertKeysSampled })
    resources.defer(stop)
    const serverResources = resources.move()
    let hasPrintedSummary = false
    server = {
      stop: () => serverResources.disposeAsync(),
      async printSummaryIfReady() {
        if (hasPrintedSummary || thor.services.loadStatus.loading.length > 0) return
        hasPrintedSummary = true
        const lines = [`Ready at ${url}`]
        for (const view of views) {
          const sampleSize = sampledViews.includes(view) ? maxKeys : undefined
          lines.push(...(await summarizeView(ports.store, view, url, sampleSize)))
        }
        console.log(lines.join('\n'))
      },
    }
  }

  try {
    watcher.watch([dirname(resolve(config))])
    for (let retryAtMs = 0; !signal.aborted; await env.sleep(POLL_INTERVAL_MS, signal)) {
      await server?.printSummaryIfReady()
      const hasChanged = watcher.consumeChange()
      if (!hasChanged && env.now() < retryAtMs) continue
      try {
        await reload()
        lastErrorText = ''
        retryAtMs = Number.POSITIVE_INFINITY
      } catch (error) {
        // Editing a file cannot fix an environment variable.
        if (!server && error instanceof ThorError && error.code === 'bad-setting') throw error
        const status = server ? 'The previous views are still served. ' : ''
        const errorText = `${getErrorMessage(error)}\n${status}Waiting for a fix.`
        if (hasChanged || errorText !== lastErrorText) console.error(errorText)
        lastErrorText = errorText
        retryAtMs = env.now() + RETRY_DELAY_MS
      }
    }
  } finally {
    watcher.close()
    await server?.stop()
  }
}

/** Lists the sections that need Kafka, and each output's live count, a document's URL and a failed key, if any. */
async function summarizeView(store: Store, view: View, url: string, sampleSize?: number): Promise<string[]> {
  const scope = sampleSize === undefined ? '' : ` among the first ${sampleSize} keys (see --max-keys)`
  const lines = view.sections
    .filter(({ source, topicRoutes }) => source.kind === 'inbox' || topicRoutes.length > 0)
    .map(({ name }) => `  ${view.name}.${name} receives no messages, since thor dev does not consume Kafka.`)
  for (const output of view.outputs) {
    const collection = store.getCollection(view, output)
    const stamps = await collection.readStamps(await collection.scanKeys({ limit: Number.MAX_SAFE_INTEGER }))
    const live = [...stamps].filter(([, stamp]) => stamp.live)
    const failed = [...stamps].filter(([, stamp]) => stamp.owed?.failure)
    const example = live[0] ? `, such as ${url}/v1/${output.name}/${encodeURIComponent(live[0][0])}` : ''
    const access = output.access === 'token' ? ' (needs the token if THOR_TOKEN is set)' : ''
    lines.push(`  ${output.name}: ${live.length} live${scope}${example}${access}`)
    if (!failed[0]) continue
    const [key, { owed }] = failed[0]
    lines.push(
      `    ${failed.length} failed, such as ${key} at ${owed?.failure?.cause}: ${owed?.failure?.message}`,
    )
  }
  return lines
}
