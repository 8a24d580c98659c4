import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test } from 'vitest'
import { startKafka } from '../../deploy/local/kafka.ts'
import { startMongo } from '../../deploy/local/mongo.ts'
import { startDedicatedServer } from '../support/cluster/dedicated-server.ts'
import { createItemCluster, ITEM_CONFIG } from '../support/fixtures/item-cluster.ts'
import { waitUntil } from '../support/wait-until.ts'

const ITEM_COUNT = 500

/** Continuously raises prices and reads them from `servingNode`, recording each status other than 200. */
function startTraffic(cluster, servingNode) {
  let isRunning = true
  const traffic = {
    servingNode,
    readCount: 0,
    failures: [],
    stop() {
      isRunning = false
      return trafficLoop
    },
    /** Changes a price and waits until it is served. */
    async waitForPropagation() {
      const [{ amount }] = await cluster.sql(
        'update price set amount = amount + 1 where item_id = 1 returning amount',
      )
      await waitUntil(async () =>
        expect((await traffic.servingNode.get('/v1/items/1')).body.price.amount).toBe(amount),
      )
    },
  }
  const trafficLoop = (async () => {
    for (; isRunning; await sleep(20)) {
      const key = 2 + (traffic.readCount++ % (ITEM_COUNT - 1))
      await cluster.sql('update price set amount = amount + 1 where item_id = $1', [key])
      const { status } = await traffic.servingNode
        .get(`/v1/items/${key}`)
        .catch((error) => ({ status: error }))
      if (status !== 200) traffic.failures.push(status)
    }
  })()
  onTestFinished(traffic.stop)
  return traffic
}

test('a new store is loaded under another namespace, audited and switched to, and no read fails', async () => {
  const mongo = await startDedicatedServer(startMongo)
  const cluster = await createItemCluster({ itemCount: ITEM_COUNT })
  onTestFinished(cluster.close)
  const oldNode = await cluster.start()
  await oldNode.waitUntilReady()
  const traffic = startTraffic(cluster, oldNode)

  const variables = { THOR_NAMESPACE: `${cluster.namespace}_2`, THOR_MONGO_URL: mongo.url }
  const runAudit = () => cluster.runCli(['audit', '--config', ITEM_CONFIG], variables)
  const newNode = await cluster.start({ variables })
  await newNode.waitUntilReady()
  await traffic.waitForPropagation()
  expect(await runAudit()).toMatchObject({ code: 0 })

  traffic.servingNode = newNode
  await traffic.waitForPropagation()
  await oldNode.stop()
  const slot = `${cluster.namespace}_main`
  await waitUntil(() => cluster.sql('select pg_drop_replication_slot($1)', [slot]))
  await cluster.sql(`drop publication ${slot}`)
  await cluster.db.dropDatabase()
  await traffic.waitForPropagation()
  await traffic.stop()

  expect(await runAudit()).toMatchObject({ code: 0 })
  expect([traffic.failures, cluster.logs.filter(({ alarm }) => alarm)]).toEqual([[], []])
  expect(traffic.readCount).toBeGreaterThan(10)
})

test('signals abandoned in a previous Kafka cluster are recovered by a sweep, and no read fails', async () => {
  const kafka = await startDedicatedServer(startKafka)
  const cluster = await createItemCluster({ itemCount: ITEM_COUNT })
  onTestFinished(cluster.close)
  const [api, router, host] = await Promise.all(
    [['worker', 'api'], ['router'], ['host']].map((roles) => cluster.start({ roles })),
  )
  await api.waitUntilReady()
  const traffic = startTraffic(cluster, api)
  await traffic.waitForPropagation()

  await host.stop()
  await cluster.sql('update price set amount = 5000 where item_id = 1')
  const [{ lsn }] = await cluster.sql('select pg_current_wal_lsn() as lsn')
  const slotPassedSql =
    'select from pg_replication_slots where database = current_database() and confirmed_flush_lsn >= $1'
  await waitUntil(async () => expect(await cluster.sql(slotPassedSql, [lsn])).toHaveLength(1))
  await router.stop()
  await cluster.start({ roles: ['router', 'host'], variables: { THOR_KAFKA_BROKERS: kafka.url } })

  await waitUntil(async () => expect((await api.get('/v1/items/1')).body.price.amount).toBe(5000))
  await traffic.waitForPropagation()
  await traffic.stop()
  await cluster.waitForConvergence()
  expect(traffic.failures).toEqual([])
  expect(cluster.logs).toContainEqual(expect.objectContaining({ alarm: 'lost-changes' }))
})
