import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test } from 'vitest'
import { runCommand } from '../../deploy/local/command.ts'
import { findFreePort, LOOPBACK } from '../../deploy/local/free-port.ts'
import { startKafka } from '../../deploy/local/kafka.ts'
import { startPostgres } from '../../deploy/local/postgres.ts'
import { startDedicatedPostgres, startDedicatedServer } from '../support/cluster/dedicated-server.ts'
import { createKafkaClient } from '../support/cluster/kafka-client.ts'
import { connectPostgres } from '../support/cluster/replication.ts'
import { startProxy } from '../support/faults/proxy.ts'
import { createItemCluster, NOT_FOUND, waitForDisplayedItem } from '../support/fixtures/item-cluster.ts'
import { waitUntil } from '../support/wait-until.ts'

const ITEM_COUNT = 5000

/** Changes one item after another, each once, so that no later signal masks a lost one. */
function startWriteLoad(cluster) {
  let nextKey = 1
  let isRunning = true
  const writeLoop = (async () => {
    for (; isRunning && nextKey <= ITEM_COUNT; await sleep(25))
      await cluster.sql('update price set amount = 20 where item_id = $1', [nextKey++]).catch(() => {})
  })()
  const stop = () => {
    isRunning = false
    return writeLoop
  }
  onTestFinished(stop)
  return {
    stop,
    /** Waits until a change that has not been made yet is served. */
    waitForProgress: (thor) => waitForDisplayedItem(thor, nextKey + 20, { price: { amount: 20 } }),
  }
}

async function startTestProxy(url) {
  const proxy = await startProxy(url)
  onTestFinished(proxy.close)
  return proxy
}

test('a standby that lacks the last commits is promoted under load, and the store follows it', async () => {
  const primary = await startDedicatedPostgres()
  onTestFinished(primary.discard)
  const [sourceProxy, replicationProxy] = [
    await startTestProxy(primary.url),
    await startTestProxy(primary.url),
  ]
  const cluster = await createItemCluster({
    variant: 'options',
    itemCount: ITEM_COUNT,
    sources: { main: sourceProxy.url },
  })

  const standbyDirectory = await mkdtemp(join(tmpdir(), 'thor-standby-'))
  await primary.stop()
  await runCommand(['cp', '-a', join(primary.dir, 'data'), standbyDirectory])
  await writeFile(join(standbyDirectory, 'data', 'standby.signal'), '')
  await primary.start()
  const standby = await startPostgres({
    dir: standbyDirectory,
    settings: { primary_conninfo: replicationProxy.url },
  })
  onTestFinished(() => standby.kill().then(() => rm(standbyDirectory, { recursive: true })))
  onTestFinished(cluster.close)
  const standbyClient = await connectPostgres(standby.url)
  onTestFinished(() => standbyClient.end())

  const thor = await cluster.start()
  await thor.waitUntilReady()
  const load = startWriteLoad(cluster)
  await load.waitForProgress(thor)
  await waitUntil(async () =>
    expect((await standbyClient.query('select from price where amount = 20')).rowCount).toBeGreaterThan(0),
  )
  replicationProxy.cut()
  await cluster.sql(
    `insert into item values (${ITEM_COUNT + 1}, 1, 'lost'); delete from item where id = ${ITEM_COUNT}`,
  )
  await waitForDisplayedItem(thor, ITEM_COUNT + 1, { name: 'lost' })
  await waitForDisplayedItem(thor, ITEM_COUNT, NOT_FOUND)

  await primary.kill()
  await standbyClient.query('select pg_promote()')
  sourceProxy.redirect(standby.url)
  await load.waitForProgress(thor)
  await waitForDisplayedItem(thor, ITEM_COUNT + 1, NOT_FOUND)
  await waitForDisplayedItem(thor, ITEM_COUNT, { name: `item ${ITEM_COUNT}` })
  await load.waitForProgress(thor)
  await load.stop()
  await cluster.waitForConvergence()
  expect(cluster.getLostChangeAlarms()).toMatchObject([{ stream: 'source:main' }])
})

test('no signal is lost while leaders move between two brokers under load, and one of them stops', async () => {
  const controllerPort = await findFreePort()
  const port = await findFreePort()
  const settings = { 'offsets.topic.replication.factor': 2 }
  const [firstBroker, secondBroker] = await Promise.all([
    startDedicatedServer(startKafka, { controllerPort, settings }),
    startDedicatedServer(startKafka, {
      controllerPort,
      port,
      settings: {
        ...settings,
        'process.roles': 'broker',
        'node.id': 2,
        listeners: `CLIENT://${LOOPBACK}:${port}`,
      },
    }),
  ])
  const admin = createKafkaClient(firstBroker.url).admin()
  onTestFinished(() => admin.disconnect())
  await waitUntil(async () => expect((await admin.describeCluster()).brokers).toHaveLength(2))
  const cluster = await createItemCluster({
    variant: 'options',
    itemCount: ITEM_COUNT,
    variables: { THOR_KAFKA_BROKERS: `${firstBroker.url},${secondBroker.url}` },
  })
  onTestFinished(cluster.close)
  const topic = `${cluster.namespace}.signals`
  const thor = await cluster.start()
  await thor.waitUntilReady()
  const load = startWriteLoad(cluster)

  /** A broker that loses its replica also loses the leadership. */
  async function reassignPartitions(getReplicas) {
    const partitionAssignment = [0, 1, 2, 3].map((partition) => ({
      partition,
      replicas: getReplicas(partition),
    }))
    await waitUntil(() => admin.alterPartitionReassignments({ topics: [{ topic, partitionAssignment }] }))
    await waitUntil(async () => {
      const { topics } = await admin.fetchTopicMetadata({ topics: [topic] })
      for (const { partitionId, leader, isr } of topics[0].partitions)
        expect([leader, isr.length]).toEqual([getReplicas(partitionId)[0], getReplicas(partitionId).length])
    })
    await load.waitForProgress(thor)
  }

  await load.waitForProgress(thor)
  // Both brokers lead a partition in each round, so that one accepts a request that the other rejects.
  for (const round of [0, 1, 2]) await reassignPartitions((partition) => [1 + ((partition + round) % 2)])
  await reassignPartitions((partition) => (partition % 2 ? [2, 1] : [1, 2]))
  await secondBroker.stop()
  await load.waitForProgress(thor)
  await load.stop()
  await cluster.waitForConvergence()
  // A sweep would have masked a lost signal.
  expect(cluster.getLostChangeAlarms()).toEqual([])
  expect(
    await cluster.db
      .collection('items')
      .countDocuments({ 'price.amount': 20, '_thor.cause': { $ne: 'signal' } }),
  ).toBe(0)
})
