import { afterAll, beforeAll } from 'vitest'
import { openEmbedded } from '../../runtime/process/profiles/embedded.ts'
import { describeBrokerContract } from '../contract/suites/broker.ts'
import { commitPostgresTransaction } from '../contract/suites/helpers.ts'
import { describeJobQueueContract } from '../contract/suites/job-queue.ts'
import { defineSourceConnectorContract } from '../contract/suites/source-connector.ts'
import { describeStoreContract } from '../contract/suites/store.ts'
import { views } from '../support/fixtures/compiled-item-view.ts'
import { source } from '../support/fixtures/item-view.ts'
import { silentEnvironment } from '../support/silent-environment.ts'

let embedded

beforeAll(async () => {
  embedded = await openEmbedded(silentEnvironment, views)
})
afterAll(() => embedded?.close())

describeStoreContract(() => embedded.ports.store)
describeBrokerContract(() => embedded.ports.broker)
describeJobQueueContract(() => embedded.ports.jobs)
defineSourceConnectorContract(() => ({
  connector: embedded.ports.getConnector(source),
  sql: embedded.sql,
  commitTransaction: () => commitPostgresTransaction(embedded.sql),
  redeliversBatches: true,
}))
