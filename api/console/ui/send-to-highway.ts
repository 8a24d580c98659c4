import type { RebuildOutcome } from '../../../actors/document/outcome.ts'
import type { JobStatus } from '../../../runtime/ports/jobs.ts'
import { postJson } from './api-client.ts'

/** Rebuilds one key through the Highway and returns a message that describes the outcome. */
export async function sendToHighway(view: string, key: string): Promise<string> {
  const job = await postJson<JobStatus<RebuildOutcome[]>>('ops/highway', {
    view,
    keys: [key],
    reason: 'console',
    wait: true,
  })
  if (job.state === 'failed') throw new Error(job.error)
  const outcome = job.state === 'done' ? job.result[0] : undefined
  const actorName = `${view} ${key}`
  switch (outcome?.status) {
    case 'rebuilt':
      return `Rebuilt ${actorName}, which changed ${outcome.changed.join(', ') || 'nothing'}.`
    case 'failed':
      throw new Error(`${actorName} failed at ${outcome.failure.cause}: ${outcome.failure.message}`)
    case 'waiting':
      throw new Error(`${actorName} is waiting for the source ${outcome.source}.`)
    default:
      return `The Highway job for ${actorName} is still pending.`
  }
}
