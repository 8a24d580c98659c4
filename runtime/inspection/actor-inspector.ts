import { getErrorMessage } from '../../actors/core/error.ts'
import type { Key } from '../../actors/core/key.ts'
import type { OwedMarker, Stamp } from '../../actors/core/stamp.ts'
import type { RebuildSummary } from '../../actors/lifecycle/actor.ts'
import { getSectionNames, type View } from '../../actors/view/view.ts'
import type { ActorSystem, ActorSystems } from '../actor-system/actor-system.ts'
import type { Environment } from '../base/environment.ts'
import { withTimeout } from '../base/timeout.ts'
import type { ActorReport, Peers } from '../ports/peers.ts'
import type { DocumentStore } from '../ports/store.ts'
import type { ClusterMembership } from '../state/cluster-membership.ts'
import { getOwedMarker, readViewStamps } from '../state/stamps.ts'

const STORE_TIMEOUT_MS = 1000

const UNKNOWN_ACTOR: ActorReport = {
  state: 'unknown',
  passivated: false,
  lane: null,
  dirty: [],
  waitingSince: null,
  signals: { received: 0, coalesced: 0 },
  rebuilds: [],
}

/** The response of `GET /ops/actors/<view>/<key>`. */
export interface ActorInspection extends ActorReport {
  readonly view: string
  readonly key: Key
  /** The owner's address. Null while the partition has no owner. */
  readonly host: string | null
  readonly partition: number
  /** Failed attempts since the last success: the first, and each retry. */
  readonly attempts: number
  readonly lastError: { readonly cause: string; readonly message: string; readonly since: Date } | null
  readonly owed: OwedMarker['state'] | null
  readonly nextWakeUp: Date | null
  /** The last write. Null if there is no document. */
  readonly stored: Pick<Stamp, 'live' | 'writtenAt' | 'cause' | 'definition'> | null
  /** Why part of the response is missing. */
  readonly warnings: readonly string[]
}

interface Dependencies {
  readonly env: Environment
  readonly store: DocumentStore
  readonly peers: Peers
  readonly membership: ClusterMembership
  readonly actorSystems: ActorSystems
}

/** Reports on an actor without activating it, and without waiting for its rebuild. */
export class ActorInspector {
  readonly #dependencies: Dependencies

  constructor(dependencies: Dependencies) {
    this.#dependencies = dependencies
  }

  /** Combines the owner's report with the stored stamps. If either is unavailable, it adds a warning. */
  async inspect(view: View, key: Key): Promise<ActorInspection> {
    const { env, store, peers, membership } = this.#dependencies
    const partition = membership.getPartition(key)
    const owner = membership.getOwner(partition)
    const warnings: string[] = []
    const addWarning = (error: unknown) => void warnings.push(getErrorMessage(error))

    const [report = UNKNOWN_ACTOR, stampsByKey] = await Promise.all([
      owner && owner.id !== membership.self.id
        ? peers.getActorReport(owner.address, view.name, key).catch(addWarning)
        : this.getLocalReport(view, key),
      withTimeout(env, STORE_TIMEOUT_MS, 'Read from the store', () =>
        readViewStamps(store, view, [key]),
      ).catch(addWarning),
    ])
    const stamps = stampsByKey?.get(key) ?? []
    const owed = getOwedMarker(stamps)
    const failure = owed?.failure
    const [latest] = stamps.toSorted((a, b) => Number(b.writtenAt) - Number(a.writtenAt))
    const [nextWakeUp = null] = stamps
      .flatMap(({ wakeAt }) => wakeAt ?? [])
      .sort((a, b) => Number(a) - Number(b))
    return {
      view: view.name,
      key,
      host: owner?.address ?? null,
      partition,
      ...report,
      // A failed actor is passivated at once, so only the store knows of the failure.
      state: report.passivated && failure ? 'failed' : report.state,
      attempts: failure ? failure.retries + 1 : 0,
      lastError: failure ? { cause: failure.cause, message: failure.message, since: failure.since } : null,
      owed: owed?.state ?? null,
      nextWakeUp,
      stored: latest
        ? {
            live: latest.live,
            writtenAt: latest.writtenAt,
            cause: latest.cause,
            definition: latest.definition,
          }
        : null,
      warnings,
    }
  }

  getLocalReport(view: View, key: Key): ActorReport {
    const { activeActors, passivatedActors } = this.#dependencies.actorSystems.get(view.name) as ActorSystem
    const actor = activeActors.get(key)
    const retained = actor?.retainedState ?? passivatedActors.peek(key)
    const mailbox = actor?.inFlightMailbox ?? actor?.mailbox
    return {
      state: actor?.state ?? 'idle',
      passivated: !actor,
      lane: actor?.lane ?? null,
      dirty: getSectionNames(
        view,
        (actor?.inFlightMailbox?.sections ?? 0n) | (actor?.mailbox?.sections ?? 0n),
      ),
      waitingSince: mailbox ? new Date(mailbox.sinceMs).toISOString() : null,
      signals: { received: retained?.receivedCount ?? 0, coalesced: retained?.coalescedCount ?? 0 },
      rebuilds: retained?.rebuilds.map(toRebuildReport) ?? [],
    }
  }
}

function toRebuildReport({
  cause,
  reason,
  sinceMs,
  startedAtMs,
  endedAtMs,
  messageCount,
  outcome,
}: RebuildSummary): ActorReport['rebuilds'][number] {
  return {
    cause,
    reason: reason ?? null,
    startedAt: new Date(startedAtMs).toISOString(),
    waitedMs: Math.max(0, startedAtMs - sinceMs),
    tookMs: endedAtMs - startedAtMs,
    signals: messageCount,
    status: outcome.status,
    changed: outcome.status === 'rebuilt' ? outcome.changed : [],
  }
}
