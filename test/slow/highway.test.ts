import { expect, test } from 'vitest'
import { startKafka } from '../../deploy/local/kafka.ts'
import { startDedicatedServer } from '../support/cluster/dedicated-server.ts'
import { requestHighwayRebuild } from '../support/cluster/ops-client.ts'
import { createItemClusterForTest } from '../support/fixtures/item-cluster.ts'
import { waitUntil } from '../support/wait-until.ts'

const BACKLOG_SIZE = 200_000

test('the Highway overtakes 200,000 signals, and works with the broker stopped', async () => {
  const kafka = await startDedicatedServer(startKafka)
  const cluster = await createItemClusterForTest({
    variant: 'details',
    variables: { THOR_KAFKA_BROKERS: kafka.url },
  })
  const [host, otherRoles] = await Promise.all(
    [['host'], ['router', 'worker', 'api']].map((roles) => cluster.spawn({ roles })),
  )
  await otherRoles.waitUntilReady()
  await host.stop()
  await cluster.sql(`insert into item select n, 2 - n % 2 from generate_series(21, ${20 + BACKLOG_SIZE}) n`)
  const [{ lsn }] = await cluster.sql('select pg_current_wal_lsn() as lsn')
  await cluster.sql('update item set version = 1 where id <= 20')
  const slotPassedSql =
    'select 1 from pg_replication_slots where database = current_database() and confirmed_flush_lsn >= $1'
  await waitUntil(async () => expect(await cluster.sql(slotPassedSql, [lsn])).toHaveLength(1))
  await host.start()
  const countDocuments = () => cluster.db.collection('items').estimatedDocumentCount()
  await waitUntil(async () => expect(await countDocuments()).toBeGreaterThan(20))

  const expectHighwayRebuild = async (node, id) => {
    const version = await cluster.incrementVersion(id)
    expect((await requestHighwayRebuild(node, [id])).body.result).toMatchObject([
      { status: 'rebuilt', live: true },
    ])
    expect((await cluster.findDocument(id)).details.version).toBe(version)
  }
  await expectHighwayRebuild(otherRoles, BACKLOG_SIZE)
  expect(await countDocuments()).toBeLessThan(BACKLOG_SIZE / 2)
  expect((await otherRoles.get('/ops/hosts')).body.lag).toBeGreaterThan(0)

  await kafka.kill()
  await expectHighwayRebuild(otherRoles, BACKLOG_SIZE - 1)
  expect((await otherRoles.get('/ops/hosts')).body).toMatchObject({
    lag: null,
    warnings: [expect.any(String)],
  })

  await Promise.all([host.kill(), otherRoles.kill()])
  await expectHighwayRebuild(await cluster.spawn({ roles: ['worker'] }), BACKLOG_SIZE - 2)
})

test('the Highway overtakes 100,000 backfill jobs and the rebuilds that they request', async () => {
  const cluster = await createItemClusterForTest({ variant: 'details' })
  const node = await cluster.start({ roles: ['router', 'host', 'api'] })
  const backfillQueue = node.thor.services.jobs.getQueue('backfill')
  for (let page = 0; page < 100; page++) {
    await backfillQueue.add(
      Array.from({ length: 1000 }, (_, index) => ({ data: { format: 1, job: `bulk ${page}/${index}` } })),
    )
  }
  const [lastJobId] = await backfillQueue.add([{ data: { format: 1, job: 'last' } }])
  const keys = Array.from({ length: 15_000 }, (_, index) => String(100 + index))
  const system = node.thor.services.actorSystems.get('item')
  void system.requestRebuild({ keys, sections: null, lane: 'backfill', cause: 'backfill', atMs: Date.now() })

  const worker = await cluster.start({ roles: ['worker'] })
  expect((await requestHighwayRebuild(worker, [keys.at(-1)])).body.state).toBe('done')
  expect(system.activeActors.size).toBeGreaterThan(0)
  expect(await backfillQueue.getStatus(lastJobId)).toEqual({ state: 'waiting' })
})
