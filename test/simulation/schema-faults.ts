import { getSourceStreamId } from '../../runtime/state/stream-ids.ts'
import type { ChangeGenerator } from './change-generator.ts'
import type { SimulatedCluster } from './simulated-cluster.ts'
import { product } from './view.ts'

const CATALOG_STREAM_ID = getSourceStreamId(product.root.source)
const SELLER_SECTION = { view: product.name, section: 'seller' }

/** Changes the name of every seller with no row change, as the renaming of an enum value would. */
export function renameEnumValue({ servers }: SimulatedCluster, changes: ChangeGenerator): void {
  const schemaChange = { ...SELLER_SECTION, cause: 'an enum value was renamed.', isLoss: false }
  servers.catalog.commit(changes.createSellerRenames(), { isSilent: true, schemaChange })
}

/**
 * A transaction writes the sellers while their table is missing from the publication. It stays open until the
 * slot has advanced past the return of the table, so a recovery must neither block on it nor start before it ends.
 */
export async function republishTableDuringTransaction(cluster: SimulatedCluster, changes: ChangeGenerator) {
  const { scheduler, random, servers, alarms } = cluster
  const { catalog } = servers
  const transaction = catalog.beginTransaction()
  const cause = 'the table seller was missing from the publication.'
  alarms.interruptedStreams.add(CATALOG_STREAM_ID)
  catalog.commit([], { schemaChange: { ...SELLER_SECTION, cause, isLoss: true, hasUncapturedWrites: true } })
  const position = catalog.commitLog.length
  await cluster.waitUntilNoViolation(async () =>
    (await catalog.getSlotState())?.confirmedPosition >= position
      ? undefined
      : { rule: 'stuck', message: 'The replication slot does not advance while a transaction is open' },
  )
  await scheduler.sleep(random.nextFloat(0, 300))
  cluster.recordEvent('long transaction commits')
  catalog.commit(changes.createSellerRenames(), { isSilent: true, transaction })
}
