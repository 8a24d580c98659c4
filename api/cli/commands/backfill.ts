import { setTimeout } from 'node:timers/promises'
import type { KeyListRecord } from '../../../runtime/ports/records.ts'
import type { SweepStatus } from '../../../runtime/sweeps/sweep-status.ts'
import { EXIT_CODES } from '../common/exit.ts'
import { type KeyOptions, readKeyBatches } from '../common/key-arguments.ts'
import { type ClientOptions, callOps } from '../common/ops-client.ts'
import { createProgressBar } from '../common/progress-bar.ts'

const POLL_INTERVAL_MS = 250

interface BackfillOptions extends KeyOptions {
  readonly from?: string
  readonly to?: string
  readonly sections?: string
  readonly rate?: number
  readonly wait: boolean
}

export async function runBackfill(
  view: string,
  keyArguments: string[],
  options: BackfillOptions,
): Promise<void> {
  const { from, to, rate } = options
  const sections = options.sections?.split(',').map((name) => name.trim())
  const keyListPath = `key-lists/${encodeURIComponent(view)}`
  let keyList: KeyListRecord | undefined
  for await (const keys of readKeyBatches(view, keyArguments, options)) {
    keyList = await callOps<KeyListRecord>(options, 'POST', keyListPath, { keys, list: keyList?.id })
  }
  const sweep = await callOps<SweepStatus>(options, 'POST', 'sweeps', {
    view,
    from,
    to,
    list: keyList?.id,
    sections,
    rate,
  })
  if (!options.wait) return printSweep(sweep, options)
  console.error(
    `Started ${sweep.id}. It continues if this command exits. To cancel it: thor backfill cancel ${sweep.id}`,
  )
  await watchSweep(sweep.id, options)
}

export async function watchSweep(id: string, options: ClientOptions): Promise<void> {
  const sweep = await waitForSweep(() => callOps(options, 'GET', `sweeps/${encodeURIComponent(id)}`))
  printSweep(sweep, options)
  if (sweep.state !== 'done') process.exitCode = EXIT_CODES.problemFound
}

export async function controlSweep(action: string, id: string, options: ClientOptions): Promise<void> {
  printSweep(await callOps(options, 'POST', `sweeps/${encodeURIComponent(id)}/${action}`), options)
}

export async function listSweeps(options: ClientOptions): Promise<void> {
  const response = await callOps<{ sweeps: SweepStatus[] }>(options, 'GET', 'sweeps')
  console.log(options.json ? JSON.stringify(response, null, 2) : response.sweeps.map(formatSweep).join('\n'))
}

/** Polls `getStatus` and draws a progress bar until the sweep ends. */
export async function waitForSweep(getStatus: () => Promise<SweepStatus>): Promise<SweepStatus> {
  let sweep = await getStatus()
  const bar = createProgressBar(sweep.cause)
  try {
    while (sweep.state === 'running' || sweep.state === 'paused') {
      await setTimeout(POLL_INTERVAL_MS)
      sweep = await getStatus()
      bar.update(sweep.done, sweep.total, sweep.state === 'running' ? undefined : sweep.state)
    }
    return sweep
  } finally {
    bar.stop()
  }
}

function printSweep(sweep: SweepStatus, { json }: ClientOptions): void {
  console.log(json ? JSON.stringify(sweep, null, 2) : formatSweep(sweep))
}

function formatSweep({ id, view, cause, state, done, total, cron, startedAt }: SweepStatus): string {
  const progress = state === 'done' || total === null ? `${done} keys` : `${done} of about ${total} keys`
  const status = state === 'done' && !startedAt ? 'not yet due' : `${state}, ${progress}`
  return `${id}: ${cause} of ${view}${cron ? ` at "${cron}"` : ''}, ${status}`
}
