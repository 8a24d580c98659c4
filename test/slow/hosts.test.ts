import { expect, onTestFinished, test } from 'vitest'
import { getPartition } from '../../runtime/base/partitioning.ts'
import { ROLES } from '../../runtime/base/roles.ts'
import { createKafkaClient } from '../support/cluster/kafka-client.ts'
import {
  getActorReport,
  requestHighwayRebuild,
  waitForPartitionAssignment,
} from '../support/cluster/ops-client.ts'
import { servers } from '../support/cluster/servers.ts'
import { createWriteBlocker } from '../support/faults/intercept.ts'
import { createItemClusterForTest } from '../support/fixtures/item-cluster.ts'
import { waitUntil } from '../support/wait-until.ts'

const variables = { THOR_KAFKA_SESSION_MS: '5000', THOR_PARTITIONS: '6' }

test('a host that cannot finish its work releases its partitions after the drain timeout', async () => {
  const cluster = await createItemClusterForTest({ variant: 'details', variables })
  const writes = createWriteBlocker()
  const blockedHost = await cluster.start({ roles: ['host'], wrap: writes.wrap })
  onTestFinished(writes.release)
  const otherRoles = await cluster.start({ roles: ['router', 'worker', 'api'] })
  await otherRoles.waitUntilReady()
  writes.block()
  const version = await cluster.incrementVersion(1)
  await writes.waitUntilBlocked()

  await cluster.start({ roles: ['host'] })
  await waitForPartitionAssignment(otherRoles, 2)
  await blockedHost.stop()
  await cluster.waitForVersion(1, version)
})

test('owners are still found after partitions are added to the topic', async () => {
  const cluster = await createItemClusterForTest({ variant: 'details', variables })
  const [node] = await Promise.all([cluster.start(), cluster.start({ roles: ['host'] })])
  await node.waitUntilReady()
  await waitForPartitionAssignment(node, 2)
  const admin = createKafkaClient(servers.kafka).admin()
  onTestFinished(() => admin.disconnect())
  await admin.createPartitions({ topicPartitions: [{ topic: `${cluster.namespace}.signals`, count: 11 }] })

  await waitUntil(async () => {
    expect((await waitForPartitionAssignment(node, 2)).flatMap(({ partitions }) => partitions)).toHaveLength(
      11,
    )
  }, 45_000)
  for (let id = 1; id <= 10; id++) {
    await waitUntil(async () => {
      await cluster.waitForVersion(id, await cluster.incrementVersion(id))
      const { partition, rebuilds } = await getActorReport(node, id)
      expect([partition, rebuilds[0]?.cause]).toEqual([getPartition(String(id), 11), 'signal'])
    })
  }
})

test.each(['SIGKILL', 'SIGSTOP'])('a standby router takes over the slot after %s', async (signal) => {
  const cluster = await createItemClusterForTest({ variant: 'details', variables })
  const active = await cluster.spawn({ roles: ['router'] })
  await (await cluster.start({ roles: ['host', 'worker', 'api'] })).waitUntilReady()
  await cluster.waitForVersion(1, await cluster.incrementVersion(1))
  const standby = await cluster.spawn({ roles: ['router'] })
  await cluster.waitForVersion(1, await cluster.incrementVersion(1))
  expect((await standby.get('/healthz')).body).toEqual({ status: 'ok', failing: [] })

  process.kill(active.pid, signal)
  await cluster.waitForVersion(2, await cluster.incrementVersion(2))
  expect((await getActorReport(standby, 2)).rebuilds[0].cause).toBe('signal')
  await cluster.waitForConvergence()
})

test('every combination of roles works, with the other roles in a second process', async () => {
  const cluster = await createItemClusterForTest({ variant: 'details', variables })
  for (let mask = 8; mask < 16; mask++) {
    const roleSets = [true, false].map((isInMask) =>
      ROLES.filter((_, bit) => Boolean(mask & (1 << bit)) === isInMask),
    )
    const nodes = await Promise.all(
      roleSets.flatMap((roles) => (roles.length > 0 ? cluster.start({ roles }) : [])),
    )
    await cluster.sql('update seller set name = $1', [`seller ${mask}`])
    await cluster.waitForVersion(1, await cluster.incrementVersion(1))
    await waitUntil(async () =>
      expect((await nodes[0].get('/v1/items/2')).body.seller.name).toBe(`seller ${mask}`),
    )
    const [{ address }] = await waitForPartitionAssignment(nodes[0], 1)
    for (const node of nodes) {
      expect((await requestHighwayRebuild(node, [1])).body.state).toBe('done')
      await waitUntil(async () =>
        expect(await getActorReport(node, 1)).toMatchObject({ host: address, warnings: [] }),
      )
    }
    await Promise.all(nodes.map((node) => node.stop()))
  }
})
