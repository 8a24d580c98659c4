import { ThorError } from '../../../actors/core/error.ts'
import type { Key } from '../../../actors/core/key.ts'
import { getView } from '../../../actors/view/accessors.ts'
import type { View } from '../../../actors/view/view.ts'
import { countDriftedDocuments } from '../../../runtime/audit/audit-report.ts'
import { splitIntoChunks } from '../../../runtime/base/batching.ts'
import type { AuditFindingRecord, AuditReportRecord } from '../../../runtime/ports/records.ts'
import { createSystemEnvironment } from '../../../runtime/process/environment.ts'
import { openCluster } from '../../../runtime/process/profiles/cluster.ts'
import { Safeguards } from '../../../runtime/process/safeguards/safeguards.ts'
import { createServices, type Services } from '../../../runtime/process/services.ts'
import { parseClusterSettings } from '../../../runtime/process/settings.ts'
import type { KeySelector } from '../../../runtime/state/sweep.ts'
import { type BackfillDependencies, startBackfill } from '../../../runtime/sweeps/backfill.ts'
import { toSweepStatus } from '../../../runtime/sweeps/sweep-status.ts'
import { EXIT_CODES } from '../common/exit.ts'
import { formatFieldDifference } from '../common/format-field-difference.ts'
import { loadViews } from '../common/load-views.ts'
import { createLogger } from '../common/logger.ts'
import { createProgressBar } from '../common/progress-bar.ts'
import { waitForSweep } from './backfill.ts'

/** A page with any difference waits once for the cluster to catch up, so pages are large. */
const MAX_PAGE_SIZE = 10_000
const KEY_LIST_CHUNK_SIZE = 1000

interface AuditCommandOptions {
  readonly config: string
  readonly sample: number
  /** The value of --patience: the catch-up timeout, in seconds. */
  readonly patience: number
  readonly repair?: boolean
  readonly json?: boolean
}

/** The JSON output for one view. */
interface ViewAudit extends AuditReportRecord {
  readonly view: string
  /** The cluster runs another definition, so the findings are what deploying this one would change. */
  readonly preview: boolean
  /** With --repair: the number of documents that still differ after the repair. */
  readonly unrepaired?: number
}

type Dependencies = BackfillDependencies &
  Pick<Services, 'membership' | 'keyScanner' | 'auditor'> & { readonly signal: AbortSignal }

/** Runs in this process instead of a worker, so that it can audit a definition that is not deployed. */
export async function runAudit(viewName: string | undefined, options: AuditCommandOptions): Promise<void> {
  const { sample, patience: timeoutSeconds } = options
  if (!(sample > 0 && sample <= 100))
    throw new ThorError('bad-setting', `--sample is ${sample}; expected a percentage above 0 and up to 100.`)
  if (!(timeoutSeconds > 0))
    throw new ThorError(
      'bad-setting',
      `--patience is ${timeoutSeconds}; expected a positive number of seconds.`,
    )
  const settings = parseClusterSettings(process.env)
  const views = await loadViews(options.config)
  const selectedViews = viewName === undefined ? views : [getView(views, viewName)]
  const { ports, close } = await openCluster(
    createSystemEnvironment(createLogger('silent')),
    views,
    settings,
    ['worker'],
  )
  const finished = new AbortController()
  const audits: ViewAudit[] = []
  try {
    const services = createServices(ports, views, settings.options, [], finished.signal)
    await new Safeguards(services).verifyConnections()
    for (const view of selectedViews)
      audits.push(await auditView({ ...services, signal: finished.signal }, view, options))
  } finally {
    finished.abort()
    void close().catch(() => {})
  }
  console.log(options.json ? JSON.stringify({ audits }, null, 2) : audits.map(formatAudit).join('\n'))
  if (audits.some((audit) => (audit.unrepaired ?? countDriftedDocuments(audit)) > 0))
    process.exitCode = EXIT_CODES.problemFound
}

async function auditView(
  dependencies: Dependencies,
  view: View,
  { sample, patience: timeoutSeconds, repair = false }: AuditCommandOptions,
): Promise<ViewAudit> {
  const { membership, keyLists, sweeps, auditor } = dependencies
  const deployed = await membership.listDeployedDefinitions(view.name)
  const preview = deployed.size > 0 && !deployed.has(view.definitionId)
  if (preview && repair) {
    throw new ThorError(
      'bad-request',
      `The cluster runs another definition of ${view.name}. Omit --repair to preview this one.`,
    )
  }
  const catchUpTimeoutMs = timeoutSeconds * 1000
  let listId: string | undefined
  const report = await auditKeys(
    dependencies,
    view,
    { kind: 'all', sampleRatio: sample / 100 },
    catchUpTimeoutMs,
    async (driftedKeys) => {
      if (!repair) return
      for (const keys of splitIntoChunks(driftedKeys, KEY_LIST_CHUNK_SIZE))
        listId = (await keyLists.appendKeys(view, keys, listId)).id
    },
  )
  if (repair) await auditor.deleteInvalidIds(view)
  const audit = { view: view.name, preview, ...report }
  if (listId === undefined)
    return repair && countDriftedDocuments(report) > 0 ? { ...audit, unrepaired: 0 } : audit

  const sweepId = await startBackfill(dependencies, view, { list: listId, cause: 'repair' })
  await waitForSweep(async () => toSweepStatus(await sweeps.get(sweepId)))
  const { selector } = await sweeps.get(sweepId)
  return {
    ...audit,
    unrepaired: countDriftedDocuments(await auditKeys(dependencies, view, selector, catchUpTimeoutMs)),
  }
}

async function auditKeys(
  { env, options, keyScanner, auditor, signal }: Dependencies,
  view: View,
  selector: KeySelector,
  catchUpTimeoutMs: number,
  onDrift?: (keys: readonly Key[]) => Promise<void>,
): Promise<AuditReportRecord> {
  const scan = { selector, rate: options.sweepRate, pageSize: Math.min(MAX_PAGE_SIZE, options.sweepRate) }
  let page = { progress: await keyScanner.startScan(view, selector), isFinished: false, delayMs: 0 }
  let report: AuditReportRecord | undefined
  const progressBar = createProgressBar(`audit of ${view.name}`)
  try {
    while (!page.isFinished) {
      await env.sleep(page.delayMs)
      page = await keyScanner.processPage(view, scan, page.progress, async (keys) => {
        const result = await auditor.auditPage(view, keys, report, signal, catchUpTimeoutMs)
        report = result.report
        await onDrift?.(result.driftedKeys)
      })
      progressBar.update(page.progress.processedCount, page.progress.estimatedTotal)
    }
    return report as AuditReportRecord
  } finally {
    progressBar.stop()
  }
}

function formatAudit(audit: ViewAudit): string {
  const { view, preview, checked, missing, extra, differing, failing, unsettled, unrepaired, findings } =
    audit
  const driftedCount = countDriftedDocuments(audit)
  const counts = preview
    ? `this definition would add ${missing}, remove ${extra}, change ${differing} and fail on ${failing}`
    : `${missing} missing, ${extra} extra, ${differing} differing, ${failing} failing`
  return [
    ...findings.flatMap(formatFinding),
    driftedCount > findings.length && `… and ${driftedCount - findings.length} more`,
    `${view}: ${checked} keys checked, ${driftedCount > 0 || preview ? counts : 'no drift'}.`,
    unsettled > 0 &&
      `${unsettled} documents are unsettled: they are owed, due for a wake-up, or changing continuously.`,
    unrepaired !== undefined && `Repaired ${driftedCount - unrepaired} of ${driftedCount}.`,
  ]
    .filter(Boolean)
    .join('\n')
}

function formatFinding({ kind, output, key, fields, error, lastWrite }: AuditFindingRecord): string[] {
  const written = lastWrite ? `last written ${lastWrite.at} (${lastWrite.cause})` : 'no write by Thor'
  return [
    `${output}/${key}: ${kind}, ${written}`,
    ...(error ? [`  ${error}`] : []),
    ...fields.map((field) => `  ${formatFieldDifference(field)}`),
  ]
}
