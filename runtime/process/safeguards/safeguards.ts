import { ThorError } from '../../../actors/core/error.ts'
import { getDatabaseSources } from '../../../actors/view/accessors.ts'
import { hasWriterRole } from '../../base/roles.ts'
import type { Services } from '../services.ts'
import { verifyChangeLog } from './change-log-guard.ts'
import { ClusterClaims, createNamespaceError, RENEWAL_INTERVAL_MS } from './cluster-claims.ts'
import { verifyRemovals } from './removal-guard.ts'
import { SourceGuard, type SourceInspection } from './source-guard.ts'

const SIGNALS_STREAM_ID = /^topic:(\w+)\.signals$/

/** Everything that a process verifies before it joins a cluster, and keeps verifying afterwards. */
export class Safeguards {
  readonly #services: Services
  readonly #isWriter: boolean
  /** Absent if the servers are in memory. */
  readonly #claims: ClusterClaims | undefined
  readonly #inspections = new Map<SourceGuard, SourceInspection>()

  constructor(services: Services) {
    const { env, membership, resources, options, roles } = services
    this.#services = services
    this.#isWriter = hasWriterRole(roles)
    this.#claims =
      resources && new ClusterClaims({ env, membership, resources, namespace: options.namespace })
  }

  /** Rejects if this process would damage the cluster, or another one. It writes nothing. */
  async verify({ allowRemovals }: { readonly allowRemovals: boolean }): Promise<void> {
    await this.#verifyCluster()
    if (!this.#isWriter) return
    const newSources: SourceGuard[] = []
    for (const guard of this.#createSourceGuards()) {
      const inspection = await guard.inspect()
      await verifyChangeLog(this.#services, guard, inspection.record !== undefined && !inspection.mismatch)
      this.#inspections.set(guard, inspection)
      if (inspection.mismatch) newSources.push(guard)
    }
    if (!allowRemovals) return verifyRemovals(this.#services, newSources)
    this.#services.env.log.warn({}, 'Removals are not limited. Omit --allow-removals from the next deploy.')
  }

  /** For a command that reads the store and the sources, and never joins. */
  async verifyConnections(): Promise<void> {
    await this.#verifyCluster()
    for (const guard of this.#createSourceGuards()) await guard.requireRecordedIdentity()
  }

  /** Records what `verify` accepted. Call it before joining, so that no member is seen without its sources. */
  async adoptSources(): Promise<void> {
    for (const [guard, inspection] of this.#inspections) await guard.adopt(inspection)
  }

  /** Call it after joining, because a claim names its member. */
  async claimResources(): Promise<void> {
    if (!this.#isWriter || !this.#claims) return
    await this.#claims.claimAll()
    await this.#services.store.records.separateStores.upsert(
      this.#claims.resources.flatMap(({ storeName }) => (storeName ? { id: storeName, set: {} } : [])),
    )
  }

  async run(signal: AbortSignal): Promise<void> {
    const claims = this.#claims
    if (!claims) return
    await Promise.all([
      ...this.#inspections
        .keys()
        .map((guard) => this.#monitor(`identity of ${guard.source.name}`, signal, () => guard.monitor())),
      ...claims.resources.map((resource) =>
        this.#monitor(`claim on ${resource.variable}`, signal, () =>
          this.#isWriter ? claims.renew(resource, signal) : claims.verify(resource, signal),
        ),
      ),
    ])
    await claims.releaseAll()
  }

  /** Reports only conflicts. An outage is reported by the parts that use the server. */
  async #monitor(part: string, signal: AbortSignal, check: () => Promise<unknown>): Promise<void> {
    const { env, supervisor } = this.#services
    await env.sleep(RENEWAL_INTERVAL_MS, signal)
    await supervisor.runPeriodically(part, RENEWAL_INTERVAL_MS, signal, async () => {
      await check().catch((error) => {
        if (error instanceof ThorError) throw error
      })
    })
  }

  async #verifyCluster(): Promise<void> {
    const { store, options } = this.#services
    if (!this.#claims) return
    await this.#claims.verifyAll()
    // A store that has no claim yet may still have the checkpoints of a signals topic.
    const namespaces = (await store.records.checkpoints.find({ part: '0' })).flatMap(
      ({ stream }) => SIGNALS_STREAM_ID.exec(stream)?.[1] ?? [],
    )
    if (namespaces[0] && !namespaces.includes(options.namespace))
      throw createNamespaceError('THOR_MONGO_URL', namespaces[0], options.namespace)
  }

  #createSourceGuards(): SourceGuard[] {
    const { env, store, views, membership, checkpoints, getConnector } = this.#services
    if (!this.#claims) return []
    const dependencies = { env, membership, checkpoints, records: store.records.sources }
    return getDatabaseSources(views).flatMap((source) => {
      const { verifier } = getConnector(source)
      return verifier ? new SourceGuard(source, verifier, dependencies) : []
    })
  }
}
