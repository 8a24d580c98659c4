import { ThorError } from '../../actors/core/error.ts'
import { getDatabaseSources } from '../../actors/view/accessors.ts'
import type { DatabaseSource } from '../../actors/view/source.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import { pollUntil } from '../base/timeout.ts'
import type { ChangeCapture } from '../change-capture/change-capture.ts'
import type { ExternalTopicConsumer, TopicSubscription } from '../messaging/external-topic-consumer.ts'
import type { CheckpointStore } from '../state/checkpoint-store.ts'
import type { ClusterMembership } from '../state/cluster-membership.ts'
import { getSignalsTopic, getSourceStreamId } from '../state/stream-ids.ts'
import { isRequiredSweep } from '../state/sweep.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'
import type { FullLoadReconciler } from '../sweeps/full-load-reconciler.ts'

const POLL_INTERVAL_MS = 100
/** Long enough for a database to flush an asynchronous commit, which it streams only then. */
const LOG_FLUSH_DELAY_MS = 700
/** How long a producer of an external topic may take to announce a change, before its document counts as drift. */
const PRODUCER_DELAY_MS = 5000
const MAX_AWAITED_SWEEPS = 1000

interface Dependencies {
  readonly env: Environment
  readonly membership: ClusterMembership
  readonly checkpoints: CheckpointStore
  readonly getChangeCapture: (source: DatabaseSource) => ChangeCapture
  readonly topicConsumer: ExternalTopicConsumer
  readonly topicReaders: readonly TopicSubscription[]
  readonly fullLoads: FullLoadReconciler
  readonly sweeps: SweepRepository
  readonly namespace: string
}

/** Lets an audit tell drift from changes that are still in flight anywhere in the cluster. */
export class CatchUpBarrier {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /**
   * Resolves once every change made before the call is stored, or its document is marked as owed.
   * It follows those changes through each stage of the pipeline, and never waits for later ones.
   */
  async waitForCatchUp(view: View, timeoutMs: number, signal: AbortSignal): Promise<void> {
    const {
      env,
      membership,
      checkpoints,
      getChangeCapture,
      topicConsumer,
      topicReaders,
      fullLoads,
      namespace,
    } = this.#dependencies
    const deadlineMs = env.now() + timeoutMs

    async function waitForStage(
      pendingDescription: string,
      isComplete: () => Promise<boolean>,
    ): Promise<void> {
      if (await pollUntil(env, { deadlineMs, intervalMs: POLL_INTERVAL_MS, signal }, isComplete)) return
      signal.throwIfAborted()
      throw new ThorError(
        'unavailable',
        `Some documents of ${view.name} differ, but their changes may be in flight: after ${timeoutMs / 1000} s, ${pendingDescription}. Audit again once Thor has caught up.`,
      )
    }

    const listDefinitions = () => membership.listDeployedDefinitions(view.name)
    await waitForStage(
      'processes still run different definitions',
      async () => (await listDefinitions()).size <= 1,
    )
    const hasTopicRoutes = view.sections.some(({ topicRoutes }) => topicRoutes.length > 0)
    await env.sleep(hasTopicRoutes ? PRODUCER_DELAY_MS : LOG_FLUSH_DELAY_MS, signal)
    const streams = await checkpoints.listStreams()
    for (const source of getDatabaseSources([view])) {
      // A definition that is only being previewed may have a source that nothing captures yet.
      if (!streams.some(({ id }) => id === getSourceStreamId(source))) continue
      await waitForStage(
        `no router has caught up with ${source.name}`,
        await getChangeCapture(source).createCatchUpCheck(),
      )
    }
    const signalsTopic = getSignalsTopic(namespace)
    for (const subscription of [...topicReaders, { name: signalsTopic, topic: signalsTopic }]) {
      await waitForStage(
        `the topic ${subscription.topic} still has a backlog`,
        await topicConsumer.createCatchUpCheck([subscription]),
      )
    }
    // A previewed definition gets no load.
    await waitForStage(
      'no worker has started the required load',
      async () => !(await listDefinitions()).has(view.definitionId) || fullLoads.hasStartedLoad(view),
    )
    await waitForStage('a fan-out or a load is still unfinished', this.#createSweepCheck(view))
  }

  /** Returns a check of whether the required sweeps that were running at its first call have finished. */
  #createSweepCheck(view: View): () => Promise<boolean> {
    let awaitedIds: Set<string> | undefined
    return async () => {
      const running = await this.#dependencies.sweeps.find(
        { view: view.name, state: 'running' },
        MAX_AWAITED_SWEEPS,
      )
      if (running.length === MAX_AWAITED_SWEEPS) return false
      // Due and owed documents are marked as such, and the audit counts them as unsettled.
      const awaited = running.filter(
        (sweep) =>
          isRequiredSweep(sweep) &&
          sweep.selector.kind !== 'due' &&
          sweep.selector.kind !== 'owed' &&
          (awaitedIds?.has(sweep.id) ?? true),
      )
      awaitedIds = new Set(awaited.map(({ id }) => id))
      return awaitedIds.size === 0
    }
  }
}
