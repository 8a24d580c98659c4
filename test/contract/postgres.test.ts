import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { createPostgresConnector } from '../../runtime/adapters/postgres/connector.ts'
import { createDatabase } from '../support/cluster/servers.ts'
import { views } from '../support/fixtures/compiled-item-view.ts'
import { source } from '../support/fixtures/item-view.ts'
import { silentEnvironment } from '../support/silent-environment.ts'
import { waitUntil } from '../support/wait-until.ts'
import { commitPostgresTransaction, createUniqueName } from './suites/helpers.ts'
import { defineSourceConnectorContract } from './suites/source-connector.ts'

describe.each([
  { slot: 'permanent', isReadOnly: false },
  { slot: 'temporary', isReadOnly: true },
])('PostgreSQL with a $slot slot', ({ isReadOnly }) => {
  const namespace = createUniqueName()
  const replicationName = `${namespace}_${source.name}`
  let connector
  const sql = (text, values?) => connector.database.sql(text, values)

  beforeAll(async () => {
    const url = await createDatabase()
    connector = createPostgresConnector({ env: silentEnvironment, source, views, url, namespace, isReadOnly })
  })
  afterAll(async () => {
    const dropSlot =
      'select pg_drop_replication_slot(slot_name) from pg_replication_slots where slot_name = $1'
    await waitUntil(() => sql(dropSlot, [replicationName]))
    await connector.close()
  })

  defineSourceConnectorContract(() => ({
    connector,
    sql,
    commitTransaction: () => commitPostgresTransaction(sql),
    redeliversBatches: !isReadOnly,
    configure: () => isReadOnly && sql(`create publication ${replicationName} for table item, seller, price`),
  }))

  test('generates types that match the decoded values', async () => {
    expect(await connector.generateTypes()).toMatch(
      /interface Price \{\s+amount: string \| null;\s+item_id: bigint;/,
    )
  })
})
