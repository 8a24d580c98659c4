import { ThorError } from '../../../actors/core/error.ts'
import type { Environment } from '../../base/environment.ts'
import { pollUntil, withTimeout } from '../../base/timeout.ts'
import type { Claim, ClaimStorage } from '../../ports/identity.ts'
import { type ClusterMembership, MEMBER_TTL_MS } from '../../state/cluster-membership.ts'

export const RENEWAL_INTERVAL_MS = 3000
const POLL_INTERVAL_MS = 500
const OPTIONAL_TIMEOUT_MS = 1000

/** A store, a Redis or the signals topic, which only one cluster may use. */
export interface ExclusiveResource extends ClaimStorage {
  /** The environment variable that selects it. */
  readonly variable: string
  /** What to delete to remove the claim of a cluster that no longer exists. */
  readonly claimLocation: string
  /** Set if it is a named store. */
  readonly storeName?: string
  /** A process starts even if it is down. */
  readonly isOptional?: boolean
}

export interface ClusterResources {
  /** The hosts and the database of `mainStore`. */
  readonly storeAddress: string
  /** Its claim defines the cluster's id. */
  readonly mainStore: ExclusiveResource
  readonly others: readonly ExclusiveResource[]
}

interface Dependencies {
  readonly env: Environment
  readonly membership: ClusterMembership
  readonly resources: ClusterResources
  readonly namespace: string
}

/**
 * Keeps two clusters from sharing a resource. The id alone cannot decide: a main store that was emptied has
 * lost it, and a copy of the store has it too. So a claim also names the store, and a process that renews it.
 */
export class ClusterClaims {
  readonly resources: readonly ExclusiveResource[]
  readonly #dependencies: Dependencies
  #clusterId: string

  constructor(dependencies: Dependencies) {
    const { env, resources } = dependencies
    this.resources = [resources.mainStore, ...resources.others]
    this.#dependencies = dependencies
    this.#clusterId = env.generateId()
  }

  /** Rejects if another cluster uses any resource. It writes nothing. */
  async verifyAll(): Promise<void> {
    const { mainStore, others } = this.#dependencies.resources
    await this.verify(mainStore)
    await Promise.all(others.map((resource) => this.verify(resource)))
  }

  /** Call it after joining the cluster. */
  async claimAll(): Promise<void> {
    await Promise.all(this.resources.map((resource) => this.#access(resource, () => this.#write(resource))))
  }

  /** Lets a cluster whose store is then emptied or moved start without waiting for the claims to expire. */
  async releaseAll(): Promise<void> {
    await Promise.allSettled(
      this.resources.map(async (resource) => {
        const claim = await resource.read()
        if (claim?.memberId === this.#dependencies.membership.self.id)
          await resource.write({ ...claim, renewedAtMs: 0 })
      }),
    )
  }

  /** Also restores a claim that was lost with the resource's data. */
  async renew(resource: ExclusiveResource, signal: AbortSignal): Promise<void> {
    const claim = await this.verify(resource, signal)
    if (!signal.aborted && this.#getAgeMs(claim) >= RENEWAL_INTERVAL_MS) await this.#write(resource)
  }

  /** Returns the claim on `resource`, or rejects with a `ThorError` if it is another cluster's. */
  async verify(resource: ExclusiveResource, signal?: AbortSignal): Promise<Claim | undefined> {
    const { env } = this.#dependencies
    let claim: Claim | undefined
    let firstRenewedAtMs: number | undefined
    const options = { deadlineMs: env.now() + MEMBER_TTL_MS, intervalMs: POLL_INTERVAL_MS, signal }
    const isOwn = await pollUntil(env, options, async () => {
      claim = await this.#access(resource, () => resource.read())
      firstRenewedAtMs ??= claim?.renewedAtMs
      return claim === undefined || this.#isOwn(resource, claim)
    })
    // A claim from a clock that is ahead looks fresh, so only a renewal proves that another store's process runs.
    if (isOwn || claim?.renewedAtMs === firstRenewedAtMs) return claim
    throw createConflictError(resource, claim as Claim)
  }

  /** Returns false if it cannot tell yet. */
  async #isOwn(resource: ExclusiveResource, claim: Claim): Promise<boolean> {
    const { membership, resources, namespace } = this.#dependencies
    if (claim.namespace !== namespace)
      throw createNamespaceError(resource.variable, claim.namespace, namespace)
    if (resource === resources.mainStore) {
      this.#clusterId = claim.clusterId
      return true
    }
    const members = await membership.listMembers()
    if (members.some((member) => member.id === claim.memberId && membership.isAlive(member))) return true
    if (claim.clusterId !== this.#clusterId && claim.store !== resources.storeAddress)
      throw createConflictError(resource, claim)
    return this.#getAgeMs(claim) >= MEMBER_TTL_MS
  }

  #write(resource: ExclusiveResource): Promise<void> {
    const { env, membership, resources, namespace } = this.#dependencies
    return resource.write({
      clusterId: this.#clusterId,
      namespace,
      store: resources.storeAddress,
      memberId: membership.self.id,
      renewedAtMs: env.now(),
    })
  }

  /** Returns undefined if an optional resource is down. */
  async #access<T>(resource: ExclusiveResource, operation: () => Promise<T>): Promise<T | undefined> {
    if (!resource.isOptional) return operation()
    return withTimeout(this.#dependencies.env, OPTIONAL_TIMEOUT_MS, 'Claim', operation).catch(() => undefined)
  }

  #getAgeMs(claim: Claim | undefined): number {
    return this.#dependencies.env.now() - (claim?.renewedAtMs ?? 0)
  }
}

export const createNamespaceError = (variable: string, storedNamespace: string, namespace: string) =>
  new ThorError(
    'bad-setting',
    `THOR_NAMESPACE is "${namespace}", but the database at ${variable} belongs to the namespace "${storedNamespace}". Give each namespace its own databases.`,
  )

const createConflictError = ({ variable, claimLocation }: ExclusiveResource, claim: Claim) =>
  new ThorError(
    'bad-setting',
    `Another cluster uses the namespace "${claim.namespace}" at ${variable}: its id is ${claim.clusterId}, and its main store is ${claim.store}. Correct THOR_MONGO_URL or ${variable}, or set another THOR_NAMESPACE. If that cluster no longer exists, delete ${claimLocation}.`,
  )
