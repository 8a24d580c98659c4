import { ThorError } from '../../actors/core/error.ts'
import { pollUntil } from '../../runtime/base/timeout.ts'
import type { Services } from '../../runtime/process/services.ts'
import { sampleOwedDocuments } from '../../runtime/state/stamps.ts'
import { startDueWakeUps } from '../../runtime/sweeps/wake-ups.ts'

type Dependencies = Pick<
  Services,
  | 'env'
  | 'views'
  | 'store'
  | 'getDatabase'
  | 'health'
  | 'router'
  | 'groupConsumer'
  | 'actorSystems'
  | 'sweeps'
  | 'fullLoads'
>

/**
 * Resolves when a single-process cluster has no work left. Rejects if a key has failed, or after `timeoutMs`.
 * It reads the process's memory, because the checkpoints that `CatchUpBarrier` reads lag by a second.
 */
export async function waitUntilSettled(dependencies: Dependencies, timeoutMs: number): Promise<void> {
  const { env, health, store, views } = dependencies
  // Lets a change that was just committed reach the router.
  await env.sleep(1)
  let idleCount = 0
  // Work can move from an unchecked stage to a checked one during one check, but not during two in a row.
  const isSettled = await pollUntil(env, { deadlineMs: env.now() + timeoutMs, intervalMs: 1 }, async () => {
    idleCount = (await isIdle(dependencies)) ? idleCount + 1 : 0
    return idleCount === 2
  })
  if (!isSettled) {
    const failures = health
      .getFailures()
      .map(({ part, message }) => ` ${part}: ${message}`)
      .join('')
    throw new ThorError('unsettled', `Thor did not settle within ${timeoutMs} ms.${failures}`)
  }
  for (const view of views) {
    const [owed] = await sampleOwedDocuments(store, view, 1)
    if (!owed) continue
    const cause = owed.failure
      ? `failed at ${owed.failure.cause}: ${owed.failure.message}`
      : `waits for ${owed.source}.`
    throw new ThorError('owed', `${view.name} ${owed.key} ${cause}`)
  }
}

async function isIdle(dependencies: Dependencies): Promise<boolean> {
  const { views, router, groupConsumer, actorSystems, sweeps, fullLoads } = dependencies
  const isRebuilding = async () =>
    (await sweeps.find({ state: 'running' }, 1)).length > 0 ||
    actorSystems.values().some(({ activeActors }) => activeActors.size > 0)
  if (router.pendingSinceMs.values().some(Number.isFinite)) return false
  if ((await groupConsumer.hasUndeliveredMessages()) || (await isRebuilding())) return false
  // The worker would start these too, but only at its next poll.
  await fullLoads.reconcile()
  for (const view of views) await startDueWakeUps(dependencies, view)
  return !(await isRebuilding()) && (await fullLoads.getUnavailableOutputs()).loading.length === 0
}
