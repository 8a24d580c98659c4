import { getErrorMessage, ThorError } from '../../actors/core/error.ts'
import type { Key } from '../../actors/core/key.ts'
import type { View } from '../../actors/view/view.ts'
import type { KeyExplainer } from '../../runtime/audit/key-explainer.ts'
import { hasWriterRole } from '../../runtime/base/roles.ts'
import type { DocumentComparison, Peers } from '../../runtime/ports/peers.ts'
import type { DocumentStore } from '../../runtime/ports/store.ts'
import type { DeadLetters } from '../../runtime/retries/dead-letters.ts'
import type { ClusterMembership } from '../../runtime/state/cluster-membership.ts'
import { sampleOwedDocuments } from '../../runtime/state/stamps.ts'
import { mapToUnavailable } from '../http/common/problem.ts'

const MAX_HISTORY_ENTRIES = 200
const MAX_OWED_KEYS_PER_STATE = 50

export interface ConsoleQueryDependencies {
  readonly views: readonly View[]
  readonly store: DocumentStore
  readonly peers: Peers
  readonly membership: ClusterMembership
  readonly deadLetters: DeadLetters
  readonly keyExplainer: KeyExplainer
}

export type OwedList = Awaited<ReturnType<typeof listOwed>>
export type KeyHistories = Awaited<ReturnType<typeof listKeyHistories>>

/** A key is stale from its first failure, minutes before it is a dead letter, so every owed state is listed. */
export async function listOwed({ views, store, deadLetters }: ConsoleQueryDependencies) {
  const listDocuments = async (view: View) =>
    (await sampleOwedDocuments(store, view, MAX_OWED_KEYS_PER_STATE)).map((document) => ({
      view: view.name,
      ...document,
    }))
  const listCauses = async (view: View) =>
    [...(await deadLetters.countByCause(view))].map(([cause, count]) => ({ view: view.name, cause, count }))
  const [owed, causes] = await Promise.all([
    Promise.all(views.map(listDocuments)),
    Promise.all(views.map(listCauses)),
  ])
  return { owed: owed.flat(), causes: causes.flat() }
}

/** Oldest entry first. Unlike the display API, this includes keys that are not live. */
export function listKeyHistories({ store }: ConsoleQueryDependencies, view: View, key: Key) {
  return Promise.all(
    view.outputs
      .filter(({ history }) => history)
      .map(async (output) => {
        const entries = await store.getHistory(view, output).entries.list(key, { limit: MAX_HISTORY_ENTRIES })
        return {
          output: output.name,
          lowest: output.history?.lowest ?? null,
          entries: entries.map(({ at, values }) => ({ at, values })).reverse(),
        }
      }),
  )
}

/** A process with only the `api` role cannot read the sources, so it tries each process that can. */
export async function compareDocuments(
  { membership, peers, keyExplainer }: ConsoleQueryDependencies,
  view: View,
  key: Key,
): Promise<DocumentComparison> {
  if (hasWriterRole(membership.self.roles))
    return mapToUnavailable('A source or the store', keyExplainer.compareDocuments(view, key))
  let cause = 'No router, host or worker is running.'
  for (const { address } of membership.aliveMembers.filter(({ roles }) => hasWriterRole(roles))) {
    try {
      return await peers.compareDocuments(address, view.name, key)
    } catch (error) {
      cause = getErrorMessage(error)
    }
  }
  throw new ThorError('unavailable', `No process could read the sources. ${cause}`)
}
