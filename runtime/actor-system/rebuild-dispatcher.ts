import { getErrorMessage } from '../../actors/core/error.ts'
import type { Key } from '../../actors/core/key.ts'
import type { View } from '../../actors/view/view.ts'
import type { Environment } from '../base/environment.ts'
import { withTimeout } from '../base/timeout.ts'
import type { Peers, RebuildRequest, RebuildResponse } from '../ports/peers.ts'
import type { MemberRecord } from '../ports/records.ts'
import type { ClusterMembership } from '../state/cluster-membership.ts'
import type { ActorSystem, ActorSystems } from './actor-system.ts'

/** How long an owner that failed to respond is bypassed. */
const OWNER_BYPASS_MS = 5000
/** How long the Highway waits for an owner that is alive, but may be disconnected from a server. */
const HIGHWAY_TIMEOUT_MS = 3000

interface Dependencies {
  readonly env: Environment
  readonly peers: Peers
  readonly membership: ClusterMembership
  readonly actorSystems: ActorSystems
}

/** Sends the rebuild requests of jobs to the host that owns each key, and falls back to a local actor. */
export class RebuildDispatcher {
  readonly #dependencies: Dependencies
  /** By address. */
  readonly #bypassUntilMs = new Map<string, number>()

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  async dispatch(view: View, request: RebuildRequest): Promise<Map<Key, RebuildResponse>> {
    const { membership, actorSystems } = this.#dependencies
    const responses = new Map<Key, RebuildResponse>()
    const addResponses = (keys: readonly Key[], received: readonly RebuildResponse[]) => {
      for (const [index, key] of keys.entries()) responses.set(key, received[index] ?? { status: 'busy' })
    }
    const keysByOwner = Map.groupBy(request.keys, (key) => membership.getOwner(membership.getPartition(key)))
    await Promise.all(
      [...keysByOwner].map(async ([owner, keys]) => {
        const ownerResponses = await this.#sendToOwner(owner, view, { ...request, keys })
        addResponses(keys, ownerResponses ?? [])
        if (ownerResponses && request.lane !== 'highway') return
        // A second activation of an actor is safe, because the store rejects the stale write.
        const busyKeys = keys.filter((key) => responses.get(key)?.status === 'busy')
        const localSystem = actorSystems.get(view.name) as ActorSystem
        addResponses(busyKeys, await localSystem.requestRebuild({ ...request, keys: busyKeys }))
      }),
    )
    return responses
  }

  /** Returns undefined if the request must run locally. */
  async #sendToOwner(
    owner: MemberRecord | undefined,
    view: View,
    request: RebuildRequest,
  ): Promise<RebuildResponse[] | undefined> {
    const { env, peers, membership } = this.#dependencies
    if (!owner || owner.id === membership.self.id) return undefined
    const { address } = owner
    if (env.now() < (this.#bypassUntilMs.get(address) ?? 0)) return undefined
    this.#bypassUntilMs.delete(address)
    try {
      const send = () => peers.requestRebuild(address, view.name, request)
      return await (request.lane === 'highway'
        ? withTimeout(env, HIGHWAY_TIMEOUT_MS, `Rebuild request to ${address}`, send)
        : send())
    } catch (error) {
      this.#bypassUntilMs.set(address, env.now() + OWNER_BYPASS_MS)
      env.log.warn({ host: address }, `Rebuilding here instead of on the owner: ${getErrorMessage(error)}`)
      return undefined
    }
  }
}
