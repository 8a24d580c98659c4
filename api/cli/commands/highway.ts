import { ThorError } from '../../../actors/core/error.ts'
import type { KeyOutcomeRecord } from '../../../runtime/ports/job-records.ts'
import type { JobStatus } from '../../../runtime/ports/jobs.ts'
import { EXIT_CODES } from '../common/exit.ts'
import { type KeyOptions, readKeyBatches } from '../common/key-arguments.ts'
import { callOps } from '../common/ops-client.ts'

interface HighwayOptions extends KeyOptions {
  readonly priority?: number
  readonly reason?: string
  readonly wait: boolean
}

type HighwayJob = { readonly id: string } & JobStatus<KeyOutcomeRecord[]>

export async function runHighway(
  view: string,
  keyArguments: string[],
  options: HighwayOptions,
): Promise<void> {
  const { priority, reason, wait } = options
  // Read the whole file first, so that an invalid line prevents every request.
  const batches = await Array.fromAsync(readKeyBatches(view, keyArguments, options))
  if (batches.length === 0)
    throw new ThorError('bad-request', 'Expected at least one key argument, or --file.')
  const jobs: HighwayJob[] = []
  for (const keys of batches) {
    let job = await callOps<HighwayJob>(options, 'POST', 'highway', { view, keys, priority, reason, wait })
    while (wait && (job.state === 'waiting' || job.state === 'active')) {
      job = await callOps<HighwayJob>(options, 'GET', `highway/${job.id}?wait=true`)
    }
    jobs.push(job)
  }
  console.log(options.json ? JSON.stringify({ jobs }, null, 2) : jobs.flatMap(formatJob).join('\n'))
  const isSuccessful = (job: HighwayJob) =>
    job.state === 'done' && job.result.every(({ status }) => status === 'rebuilt')
  if (wait && !jobs.every(isSuccessful)) process.exitCode = EXIT_CODES.problemFound
}

function formatJob(job: HighwayJob): string | string[] {
  if (job.state === 'done') return job.result.map((outcome) => `${outcome.key}: ${formatOutcome(outcome)}`)
  return `job ${job.id}: ${job.state === 'failed' ? job.error : job.state}`
}

function formatOutcome(outcome: KeyOutcomeRecord): string {
  switch (outcome.status) {
    case 'rebuilt':
      return outcome.live ? `rebuilt, changed ${outcome.changed.join(', ') || 'nothing'}` : 'not live'
    case 'failed':
      return `failed at ${outcome.failure.cause}: ${outcome.failure.message}`
    case 'waiting':
      return `rebuilt without ${outcome.source}, which is down`
    case 'contended':
      return 'contended; the owning host will rebuild it'
  }
}
