import { getDatabaseSources } from '../../actors/view/accessors.ts'
import { getMergedOutputs, type Output } from '../../actors/view/output.ts'
import type { Source } from '../../actors/view/source.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import type { Options } from '../base/options.ts'
import { hasWriterRole } from '../base/roles.ts'
import type { RecordCollection } from '../ports/record-collections.ts'
import type { LoadRecord, MemberRecord, StreamRecord } from '../ports/records.ts'
import type { DocumentStore } from '../ports/store.ts'
import type { SharedCache } from '../read-path/shared-cache.ts'
import type { CheckpointStore } from '../state/checkpoint-store.ts'
import { type ClusterMembership, getDeployedDefinitions } from '../state/cluster-membership.ts'
import { COUNTER_POSITION_KEY } from '../state/sentinels.ts'
import {
  filterStreamsOfView,
  getCollectionStreamId,
  getSourceStreamId,
  getStoreStreamId,
} from '../state/stream-ids.ts'
import type { SweepRepository } from '../state/sweep-repository.ts'

export interface UnavailableOutputs {
  /** The outputs whose first load is incomplete. */
  readonly loading: readonly string[]
  /** The outputs whose collection lost documents and is not reloaded yet, and those that merge one. */
  readonly refilling: readonly string[]
  /** The views whose documents have their sort keys. The queries of other views sort decimals by bytes. */
  readonly viewsWithSortKeys: readonly string[]
}

interface Dependencies {
  readonly env: Environment
  readonly records: RecordCollection<LoadRecord>
  readonly store: DocumentStore
  readonly membership: ClusterMembership
  readonly checkpoints: CheckpointStore
  readonly sweeps: SweepRepository
  readonly sharedCache: SharedCache
  readonly views: readonly View[]
  readonly options: Pick<Options, 'namespace' | 'sweepRate'>
}

export const getOutputNames = (views: readonly View[]) =>
  views.flatMap((view) => view.outputs.map(({ name }) => name))

/**
 * Starts a full load, a sweep of all keys of a view, whenever the last one no longer applies:
 * at the first start, after a change of definition, and after a new epoch of a stream that the view reads.
 */
export class FullLoadReconciler {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async getUnavailableOutputs(): Promise<UnavailableOutputs> {
    const { records, checkpoints, views } = this.#dependencies
    const [loads, streams] = await Promise.all([records.find(), checkpoints.listStreams()])
    const loadedOutputs = loads.flatMap(({ loaded }) => loaded)
    return {
      loading: getOutputNames(views).filter((name) => !loadedOutputs.includes(name)),
      refilling: views.flatMap((view) => {
        const load = loads.find(({ id }) => id === view.name)
        const names = getRefillingOutputs(view, load, streams)
        return view.outputs
          .filter((output) => getMergedOutputs(view.outputs, output).some(({ name }) => names.includes(name)))
          .map(({ name }) => name)
      }),
      viewsWithSortKeys: loads.filter(({ hasSortKeys }) => hasSortKeys).map(({ id }) => id),
    }
  }

  /** Whether a full load was started for this definition of `view`, and for the current epochs. */
  async hasStartedLoad(view: View): Promise<boolean> {
    const { records, checkpoints, options } = this.#dependencies
    const streams = filterStreamsOfView(await checkpoints.listStreams(), view, options.namespace)
    const [load] = await records.find({ id: view.name })
    return load?.definition === view.definitionId && streams.every((stream) => coversEpoch(load, stream))
  }

  async reconcile(): Promise<void> {
    const { records, membership, checkpoints, views } = this.#dependencies
    const loads = await records.find()
    const [members, streams] = await Promise.all([membership.listMembers(), checkpoints.listStreams()])
    for (const view of views) {
      const load = loads.find(({ id }) => id === view.name)
      await this.#reconcileView(view, load, getDeployedDefinitions(members, view.name), streams)
    }
    // This process drops the changes of a view that it does not define, so that view needs a load if it returns.
    for (const { id, definition } of loads) {
      if (definition && !views.some(({ name }) => name === id))
        await records.update({ id }, { definition: null })
    }
    await this.#removeDeadMembers(members)
  }

  /** A dead member may have written documents of another definition, so it is removed only after a reconciliation. */
  async #removeDeadMembers(members: readonly MemberRecord[]): Promise<void> {
    const { membership, sharedCache } = this.#dependencies
    const deadMembers = members.filter((member) => !membership.isAlive(member))
    // A writer may have died between a write and its invalidation, and a wake-up that was written is not repeated.
    if (deadMembers.some(({ roles }) => hasWriterRole(roles))) await sharedCache.invalidateAll()
    await membership.removeMembers(deadMembers)
  }

  async #reconcileView(
    view: View,
    load: LoadRecord | undefined,
    deployed: ReadonlySet<string | undefined>,
    allStreams: readonly StreamRecord[],
  ): Promise<void> {
    const streams = filterStreamsOfView(allStreams, view, this.#dependencies.options.namespace)
    // A load may start only once every later change is certain to be captured.
    const isCaptured = (source: Source) => streams.some(({ id }) => id === getSourceStreamId(source))
    if (!getDatabaseSources([view]).every(isCaptured)) return
    const hasNewEpoch = streams.some((stream) => !coversEpoch(load, stream))
    const isFullyDeployed = deployed.values().every((definition) => definition === view.definitionId)
    const definition = isFullyDeployed ? view.definitionId : null

    if (!load || hasNewEpoch || load.definition !== definition) {
      this.#warnIfVersionUnchanged(view, [load?.definition, ...deployed])
      const cause = !load?.loaded.length ? 'first-load' : hasNewEpoch ? 'recovery' : 'definition'
      // The cache may hold documents that no sweep will find, because they are in neither the source nor the store.
      if (streams.some((stream) => isUnhandledLoss(load, stream)))
        await this.#dependencies.sharedCache.invalidateAll()
      if (hasNewEpoch || isFullyDeployed) await this.#startLoad(view, cause)
      // Another deployed definition may read other streams. Without their epochs, it would start a load again.
      const epochs = allStreams
        .filter((stream) => streams.includes(stream) || coversEpoch(load, stream))
        .map(({ epoch }) => epoch)
        .join()
      const refilling = getRefillingOutputs(view, load, streams)
      await this.#dependencies.records.upsert([
        { id: view.name, set: { definition, epochs, refilling }, initial: { loaded: [] } },
      ])
    } else if (isFullyDeployed || load.refilling?.length) {
      await this.#markLoadedIfDone(view, load)
    }
  }

  #warnIfVersionUnchanged(
    { name, version, definitionId }: View,
    otherDefinitions: (string | null | undefined)[],
  ): void {
    const other = otherDefinitions.find(
      (candidate) => candidate !== definitionId && candidate?.startsWith(`${version}-`),
    )
    if (!other) return
    this.#dependencies.env.log.warn(
      { view: name, definitions: [other, definitionId] },
      `The definition of "${name}" has changed, and its version is still ${version}. Every document will be rebuilt. Increase the version with each change, because Thor cannot detect changes in the functions that a view calls.`,
    )
  }

  async #startLoad(view: View, cause: 'first-load' | 'recovery' | 'definition'): Promise<void> {
    const { env, store, sweeps, options } = this.#dependencies
    // A collection that was dropped or restored may lack its indexes.
    await store.prepare([view])
    const isFirstLoad = cause === 'first-load'
    await sweeps.start([
      {
        id: getLoadSweepId(view),
        view: view.name,
        cause,
        selector: { kind: 'all', scanStoreFirst: isFirstLoad },
        sections: null,
        lane: 'backfill',
        rate: isFirstLoad ? null : options.sweepRate,
      },
    ])
    env.log.info({ view: view.name, definition: view.definitionId, cause }, 'Sweeping the whole view.')
  }

  async #markLoadedIfDone(view: View, load: LoadRecord): Promise<void> {
    const { records, sweeps, checkpoints } = this.#dependencies
    const loaded = getOutputNames([view])
    if (loaded.join() === load.loaded.join() && !load.refilling?.length && load.hasSortKeys) return
    const [sweep] = await sweeps.find({ id: getLoadSweepId(view) })
    if (sweep?.state !== 'done') return
    // While definitions differ, a load refills a lost collection, but some of its documents are of the other definition.
    const isCurrent = load.definition !== null
    // The collection of a removed output may be dropped, which is no loss if the output is added again.
    const removedOutputs = isCurrent ? load.loaded.filter((name) => !loaded.includes(name)) : []
    for (const name of removedOutputs)
      await checkpoints.removePosition(getCollectionStreamId({ name }), COUNTER_POSITION_KEY)
    await records.update(
      { id: view.name, definition: load.definition, epochs: load.epochs },
      { refilling: [], ...(isCurrent && { loaded, hasSortKeys: true }) },
    )
  }
}

const getLoadSweepId = (view: View) => `load/${view.name}`

const coversEpoch = (load: LoadRecord | undefined, { epoch }: StreamRecord) =>
  load?.epochs.split(',').includes(epoch) === true

const isUnhandledLoss = (load: LoadRecord | undefined, stream: StreamRecord) =>
  stream.emptied === true && !coversEpoch(load, stream)

function getRefillingOutputs(
  view: View,
  load: LoadRecord | undefined,
  streams: readonly StreamRecord[],
): string[] {
  const lostIds = streams.filter((stream) => isUnhandledLoss(load, stream)).map(({ id }) => id)
  const isLost = (output: Output) =>
    lostIds.includes(getCollectionStreamId(output)) ||
    (output.store !== undefined && lostIds.includes(getStoreStreamId(output.store)))
  return view.outputs
    .filter((output) => load?.refilling?.includes(output.name) || isLost(output))
    .map(({ name }) => name)
}
