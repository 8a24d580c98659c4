import { ThorError } from '../../../actors/core/error.ts'
import type { Environment } from '../../base/environment.ts'
import type { Role } from '../../base/roles.ts'
import { pollUntil } from '../../base/timeout.ts'
import type { SourceConnector } from '../../ports/source-connector.ts'
import type { CheckpointStore } from '../../state/checkpoint-store.ts'
import type { ClusterMembership } from '../../state/cluster-membership.ts'
import { getSourceStreamId } from '../../state/stream-ids.ts'
import type { SourceGuard } from './source-guard.ts'

const POLL_INTERVAL_MS = 250
/** Longer than a source takes to disconnect a frozen router, and than a dead router counts as alive. */
const TAKEOVER_TIMEOUT_MS = 20_000
/** Longer than a router takes to send a heartbeat to a store that was emptied. */
const HEARTBEAT_TIMEOUT_MS = 3000

interface Dependencies {
  readonly env: Environment
  readonly membership: ClusterMembership
  readonly checkpoints: CheckpointStore
  readonly roles: readonly Role[]
  readonly getConnector: (source: SourceGuard['source']) => SourceConnector
}

/**
 * A source's slot can hold no claim, so this compares its reader with the cluster's routers. A reader with no
 * router is another cluster's. A router with no reader streams from another server, which is the only evidence
 * of a physical copy while the source has no record.
 */
export async function verifyChangeLog(
  { env, membership, checkpoints, roles, getConnector }: Dependencies,
  { source, verifier }: SourceGuard,
  hasRecord: boolean,
): Promise<void> {
  const { changeSource } = getConnector(source)
  if (changeSource.kind !== 'durable' || (hasRecord && !roles.includes('router'))) return
  const hasStreamed = (await checkpoints.getPositions(getSourceStreamId(source))).has('position')
  const deadlineMs = env.now() + (hasStreamed ? TAKEOVER_TIMEOUT_MS : HEARTBEAT_TIMEOUT_MS)
  let hasReader = false
  const isConsistent = await pollUntil(env, { deadlineMs, intervalMs: POLL_INTERVAL_MS }, async () => {
    hasReader = (await changeSource.getLogStatus())?.hasReader === true
    const members = await membership.listMembers()
    const hasRouter = members.some((member) => member.roles.includes('router') && membership.isAlive(member))
    return hasReader ? hasRouter : !hasRouter || hasRecord || !hasStreamed
  })
  if (isConsistent) return
  throw new ThorError(
    'unsafe-source',
    hasReader
      ? `The replication slot of source "${source.name}" at ${verifier.variable} is being read, and not by a router of this cluster. Correct THOR_MONGO_URL or ${verifier.variable}, or set another THOR_NAMESPACE.`
      : `The running routers do not stream source "${source.name}" from the server at ${verifier.variable}. Correct the URL, or stop them first.`,
  )
}
