import { getDatabaseSources } from '../../actors/view/accessors.ts'
import type { BackgroundAuditStatus } from '../audit/background-audit-repository.ts'
import { CachedQuery } from '../observability/cached-query.ts'
import { createSampledMetrics, type MetricSample } from '../observability/sampled-metrics.ts'
import { FINDING_KINDS } from '../ports/records.ts'
import { SWEEP_LANES } from '../state/sweep.ts'
import type { Services } from './services.ts'

const MAX_COUNTED_SWEEPS = 1000

type Dependencies = Pick<
  Services,
  | 'env'
  | 'views'
  | 'store'
  | 'metrics'
  | 'checkpoints'
  | 'sweeps'
  | 'deadLetters'
  | 'deadMessages'
  | 'audits'
  | 'backgroundAudits'
  | 'getChangeCapture'
>

/** Gauges of the whole cluster, read from the servers. Every worker reports the same values, so aggregate with `max`. */
export function registerClusterGauges(dependencies: Dependencies): void {
  const { env, views, store, metrics, checkpoints, sweeps, getChangeCapture } = dependencies
  const { deadLetters, deadMessages, audits, backgroundAudits } = dependencies
  const { addGauge } = createSampledMetrics(metrics.registry)
  const queries = new Map<string, CachedQuery<unknown>>()
  /** A gauge has no series while the result of its query is unknown. */
  const addQuery = <Result>(name: string, query: () => Promise<Result[]>): (() => Promise<Result[]>) => {
    const cachedQuery = new CachedQuery(env, query)
    queries.set(name, cachedQuery)
    return async () => (await cachedQuery.getResult()) ?? []
  }

  const countDeadLetters = addQuery('dead letters', () =>
    Promise.all(
      views.map(
        async (view): Promise<MetricSample> => [
          view.name,
          (await deadLetters.countByCause(view)).values().reduce((sum, count) => sum + count, 0),
        ],
      ),
    ),
  )
  addGauge('dead_letters', 'Documents that have exhausted their retries.', ['view'], countDeadLetters)

  addGauge(
    'dead_messages_pending',
    'Dead messages that were neither replayed nor discarded.',
    [],
    addQuery('dead messages', async (): Promise<MetricSample[]> => [[await deadMessages.countPending()]]),
  )

  const estimateLiveCounts = addQuery('live documents', () =>
    Promise.all(
      views.flatMap((view) =>
        view.outputs.map(
          async (output): Promise<MetricSample> => [
            view.name,
            output.name,
            await store.getCollection(view, output).estimateLiveCount(),
          ],
        ),
      ),
    ),
  )
  addGauge(
    'live_documents',
    'An estimate of the number of live documents.',
    ['view', 'output'],
    estimateLiveCounts,
  )

  const listStreams = addQuery('streams', () => checkpoints.listStreams())
  addGauge(
    'lost_changes_timestamp_seconds',
    'When a stream last lost changes. Zero: never.',
    ['stream'],
    async () => (await listStreams()).map(({ id, lastLoss }) => [id, (lastLoss?.atMs ?? 0) / 1000]),
  )

  const listAudits = addQuery('audits', () => audits.listResults())
  addGauge(
    'drift_documents',
    "Documents that differed from a fresh build in the workers' last audit.",
    ['view', 'kind'],
    async () =>
      (await listAudits()).flatMap((audit) =>
        FINDING_KINDS.map((kind): MetricSample => [audit.id, kind, audit[kind]]),
      ),
  )
  addGauge('audit_timestamp_seconds', "When the workers' last audit ended.", ['view'], async () =>
    (await listAudits()).map(({ id, endedAtMs }) => [id, endedAtMs / 1000]),
  )

  const listBackgroundAudits = addQuery('background audits', () => backgroundAudits.listStatuses())
  const addBackgroundAuditGauge = (
    name: string,
    help: string,
    getValue: (status: BackgroundAuditStatus) => number,
  ) =>
    addGauge(name, help, ['view'], async () =>
      (await listBackgroundAudits()).map((status) => [status.view, getValue(status)]),
    )
  addBackgroundAuditGauge(
    'drift_timestamp_seconds',
    'When the background audit last found drift. Zero: never.',
    ({ lastDrift }) => Number(lastDrift?.at ?? 0) / 1000,
  )
  addBackgroundAuditGauge(
    'audit_coverage_ratio',
    'The share of the keys that the background audit has scanned in its current pass.',
    ({ coverage }) => coverage,
  )
  addBackgroundAuditGauge(
    'audit_pass_timestamp_seconds',
    'When the last complete pass of the background audit started. Zero: none is complete.',
    ({ lastPass }) => Number(lastPass?.startedAt ?? 0) / 1000,
  )

  const listSweeps = addQuery('sweeps', () =>
    Promise.all(
      SWEEP_LANES.map(async (lane) => ({
        lane,
        running: await sweeps.find({ state: 'running', lane }, MAX_COUNTED_SWEEPS),
      })),
    ),
  )
  addGauge('sweeps', `Unfinished sweeps, counted up to ${MAX_COUNTED_SWEEPS}.`, ['lane'], async () =>
    (await listSweeps()).map(({ lane, running }) => [lane, running.length]),
  )
  addGauge(
    'oldest_sweep_seconds',
    'Age of the oldest unfinished sweep that is not paused.',
    ['lane'],
    async () =>
      (await listSweeps()).map(({ lane, running }) => {
        const startTimes = running
          .filter(({ isPaused }) => !isPaused)
          .map(({ requestedAtMs, pass }) => Math.min(requestedAtMs, pass?.startedAtMs ?? Infinity))
        return [lane, Math.max(0, env.now() - Math.min(...startTimes)) / 1000]
      }),
  )

  // Reported by the workers, because a source retains the most log when no router is running.
  const logQueries = getDatabaseSources(views).map((source) =>
    // The name is a label value of `thor_survey_up`, so it must not change.
    addQuery(`slot of ${source.name}`, async () => {
      const status = await getChangeCapture(source).getLogStatus()
      return status ? [{ name: source.name, ...status }] : []
    }),
  )
  const listLogs = async () => (await Promise.all(logQueries.map((query) => query()))).flat()
  addGauge(
    'slot_lag_bytes',
    "Bytes of the source's log that Thor has not acknowledged.",
    ['source'],
    async () => (await listLogs()).map(({ name, lagBytes }) => [name, lagBytes]),
  )
  addGauge('slot_active', "Whether a router is reading the source's log.", ['source'], async () =>
    (await listLogs()).map(({ name, hasReader }) => [name, Number(hasReader)]),
  )

  addGauge(
    'survey_up',
    'Whether the query behind some of the cluster gauges has succeeded.',
    ['survey'],
    () =>
      Promise.all(
        [...queries].map(
          async ([name, query]): Promise<MetricSample> => [
            name,
            Number((await query.getResult()) !== undefined),
          ],
        ),
      ),
  )
}
