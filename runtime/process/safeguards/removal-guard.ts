import { getErrorMessage, ThorError } from '../../../actors/core/error.ts'
import type { Key } from '../../../actors/core/key.ts'
import { getDatabaseSources } from '../../../actors/view/accessors.ts'
import type { DatabaseSource } from '../../../actors/view/source.ts'
import type { View } from '../../../actors/view/view.ts'
import {
  exceedsRemovalLimit,
  MAX_REMOVAL_RATIO,
  type RemovalSample,
  sampleRemovals,
} from '../../audit/removal-sample.ts'
import type { SourceConnector } from '../../ports/source-connector.ts'
import { throwOnErrors } from '../../ports/source-diagnostic.ts'
import type { Store } from '../../ports/store.ts'
import type { SourceReader } from '../../sources/source-reader.ts'
import type { ClusterMembership } from '../../state/cluster-membership.ts'
import type { SourceGuard } from './source-guard.ts'

const EXAMPLE_KEY_COUNT = 5
const OVERRIDE = 'thor start --allow-removals'

interface Dependencies {
  readonly store: Store
  readonly sourceReader: SourceReader
  readonly membership: ClusterMembership
  readonly views: readonly View[]
  readonly getConnector: (source: DatabaseSource) => SourceConnector
}

/** Rejects if a new definition, or one of `newSources`, would remove or break too many of a view's documents. */
export async function verifyRemovals(
  dependencies: Dependencies,
  newSources: readonly SourceGuard[],
): Promise<void> {
  for (const view of dependencies.views) {
    const newSource = newSources.find(({ source }) => view.sources.some(({ name }) => name === source.name))
    if (newSource) await verifyView(dependencies, view, `the new database at ${newSource.verifier.variable}`)
    else if (!(await isAdopted(dependencies, view)))
      await verifyView(dependencies, view, 'its new definition')
  }
}

/** A definition is adopted once a writer has joined with it. A worker records its load before it removes that member. */
async function isAdopted(
  { store, membership }: Dependencies,
  { name, definitionId }: View,
): Promise<boolean> {
  if ((await membership.listDeployedDefinitions(name)).has(definitionId)) return true
  return (await store.records.loads.find({ id: name, definition: definitionId })).length > 0
}

async function verifyView(dependencies: Dependencies, view: View, change: string): Promise<void> {
  const subject = `Refusing to start view "${view.name}" with ${change}`
  const sample = await sampleRemovals(dependencies, view).catch(async (error) => {
    // The source's own checks give the fix for most queries that fail for every key.
    for (const source of getDatabaseSources([view]))
      throwOnErrors(source, await dependencies.getConnector(source).checkConfiguration())
    throw new ThorError('unavailable', `${subject}: no sample could be built: ${getErrorMessage(error)}`)
  })
  if (exceedsRemovalLimit(sample)) {
    throw new ThorError(
      'bad-config',
      `${subject}: ${describeSample(sample)}; expected at most ${MAX_REMOVAL_RATIO * 100}% in total. "thor explain ${view.name} <key>" shows why. If this is intended, run "${OVERRIDE}".`,
    )
  }
  if (sample.keyCount === 0 && sample.unavailableSource) {
    throw new ThorError(
      'unavailable',
      `${subject}: source "${sample.unavailableSource}" is down, so it is unknown which documents would be removed. Retry, or run "${OVERRIDE}".`,
    )
  }
}

function describeSample({ keyCount, removedKeys, failures }: RemovalSample): string {
  const listKeys = (keys: readonly Key[]) => `such as ${keys.slice(0, EXAMPLE_KEY_COUNT).join(', ')}`
  const [failure] = failures
  const removed = removedKeys.length > 0 ? ` (${listKeys(removedKeys)})` : ''
  const failed = failure
    ? ` (${listKeys(failures.map(({ key }) => key))}; ${failure.error.failedStage}: ${failure.error.message})`
    : ''
  return `of ${keyCount} sampled live documents, ${removedKeys.length} would be removed${removed} and ${failures.length} would fail${failed}`
}
