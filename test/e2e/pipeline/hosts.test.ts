import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test } from 'vitest'
import { requestHighwayRebuild, waitForPartitionAssignment } from '../../support/cluster/ops-client.ts'
import { createWriteBlocker } from '../../support/faults/intercept.ts'
import { createItemClusterForTest } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const variables = { THOR_KAFKA_SESSION_MS: '5000', THOR_PARTITIONS: '6' }

/** Updates rows until the returned function is called. Each update increments the item's version. */
function startLoad(cluster, itemCount) {
  let isRunning = true
  const updateLoop = (async () => {
    for (let round = 0; isRunning; round++) {
      await cluster.sql(
        'update item set version = version + 1, listed = (version + id) % 7 > 0 where id = any($1)',
        [[1, 2, 3, ...[0, 1, 2].map((step) => 1 + ((round * 3 + step) % itemCount))]],
      )
      if (round % 100 === 0)
        await cluster.sql('update seller set name = $1 where id = 2', [`seller ${round}`])
      await sleep(50)
    }
  })()
  return () => {
    isRunning = false
    return updateLoop
  }
}

/** Watches the change stream, and records each write whose version is lower than an earlier one. */
async function watchVersions(cluster) {
  const { operationTime } = await cluster.db.command({ ping: 1 })
  const stream = cluster.db.collection('items').watch([], { startAtOperationTime: operationTime })
  const observed = { versions: new Map(), writeCount: 0, regressions: [], errors: [] }
  stream.on('error', (error) => observed.errors.push(error))
  stream.on('change', ({ documentKey, fullDocument, updateDescription }) => {
    const fields = fullDocument ?? updateDescription.updatedFields
    const version = fields.details?.version ?? fields['details.version']
    if (version === undefined) return
    const id = Number(documentKey._id)
    observed.writeCount++
    if (version < observed.versions.get(id)) observed.regressions.push({ id, version })
    else observed.versions.set(id, version)
  })
  onTestFinished(() => stream.close())
  return observed
}

test('document versions are monotonic under load while hosts join, stop, are killed and are suspended', async () => {
  const itemCount = 100
  const cluster = await createItemClusterForTest({ variant: 'details', itemCount, variables })
  const [otherRoles, first, second] = await Promise.all(
    [['router', 'worker', 'api'], ['host'], ['host']].map((roles) => cluster.spawn({ roles })),
  )
  await otherRoles.waitUntilReady()
  const observed = await watchVersions(cluster)
  const stopLoad = startLoad(cluster, itemCount)
  onTestFinished(stopLoad)
  const waitForRebalance = async (hostCount) => {
    const hosts = await waitForPartitionAssignment(otherRoles, hostCount)
    const { writeCount } = observed
    await waitUntil(() => expect(observed.writeCount).toBeGreaterThan(writeCount + 50))
    return Object.fromEntries(hosts.map(({ address, partitions }) => [address, partitions]))
  }

  const twoHosts = await waitForRebalance(2)
  const third = await cluster.spawn({ roles: ['host'] })
  const threeHosts = await waitForRebalance(3)
  for (const { url } of [first, second]) {
    expect(threeHosts[url]).toHaveLength(2)
    expect(twoHosts[url]).toEqual(expect.arrayContaining(threeHosts[url]))
  }

  process.kill(first.pid, 'SIGSTOP')
  const { body } = await requestHighwayRebuild(otherRoles, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10])
  expect(body.result).toMatchObject(Array(10).fill({ status: 'rebuilt' }))
  await waitForRebalance(2)
  process.kill(first.pid, 'SIGCONT')
  const resumed = await waitForRebalance(3)

  await second.stop()
  const remaining = await waitForRebalance(2)
  for (const { url } of [first, third]) expect(remaining[url]).toEqual(expect.arrayContaining(resumed[url]))

  await third.kill()
  await waitForRebalance(1)
  await stopLoad()
  await cluster.waitForConvergence()
  await cluster.sql('update item set version = 1000000, listed = true')
  await waitUntil(() => expect([...observed.versions.values()]).toEqual(Array(itemCount).fill(1_000_000)))
  expect(observed).toMatchObject({ regressions: [], errors: [] })
})

test('a key removed while a stale write of it is blocked stays removed, and can be listed again', async () => {
  const cluster = await createItemClusterForTest({ variant: 'details', variables })
  const writes = createWriteBlocker()
  const blockedHost = await cluster.start({ roles: ['router', 'host', 'worker'], wrap: writes.wrap })
  onTestFinished(writes.release)
  await cluster.waitForConvergence()
  writes.block(({ key }) => key === '1')
  await cluster.incrementVersion(1)
  await writes.waitUntilBlocked()

  const otherHost = await cluster.start({ roles: ['host'] })
  await cluster.sql('update item set listed = false where id = 1')
  const request = { keys: ['1'], sections: null, lane: 'live', cause: 'signal', atMs: Date.now() }
  expect(await otherHost.thor.services.actorSystems.get('item').requestRebuild(request)).toMatchObject([
    { live: false },
  ])
  const observed = await watchVersions(cluster)
  writes.release()
  await waitUntil(() => expect(blockedHost.thor.services.actorSystems.get('item').activeActors.size).toBe(0))
  expect((await cluster.findDocument(1))._thor.live).toBe(false)

  await cluster.sql('update item set listed = true, version = 9 where id = 1')
  await waitUntil(() => expect(observed.versions.get(1)).toBe(9))
  expect(observed.writeCount).toBeLessThanOrEqual(2)
  expect(observed.regressions).toEqual([])
})

test('a Highway job completes for a hot key whose owner is unreachable', async () => {
  const cluster = await createItemClusterForTest({ variant: 'details', variables })
  // The owner advertises its own port with https, which it does not serve.
  const owner = await cluster.start({ roles: ['router', 'host'] })
  await owner.thor.services.membership.join(owner.url.replace('http:', 'https:'))
  await waitForPartitionAssignment(owner, 1)
  const writes = createWriteBlocker()
  const worker = await cluster.start({ roles: ['worker', 'api'], wrap: writes.wrap })
  onTestFinished(writes.release)
  await worker.waitUntilReady()
  await cluster.db.collection('items').updateOne({ _id: 1 as never }, { $set: { 'seller.name': 'wrong' } })

  // The owner writes between each of the worker's reads and its write, so each of its writes conflicts.
  const isHotKey = ({ key }) => key === '1'
  writes.block(isHotKey)
  const request = requestHighwayRebuild(worker, [1])
  for (let conflictCount = 0; conflictCount < 3; conflictCount++) {
    await writes.waitUntilBlocked()
    await cluster.waitForVersion(1, await cluster.incrementVersion(1))
    writes.release()
    if (conflictCount < 2) writes.block(isHotKey)
  }
  const stopLoad = startLoad(cluster, 20)
  onTestFinished(stopLoad)
  expect((await request).body.result).toMatchObject([
    { key: '1', status: 'rebuilt', changed: expect.arrayContaining(['seller']) },
  ])
  await stopLoad()
  const { rebuilds } = worker.thor.services.actorSystems.get('item').passivatedActors.peek('1')
  expect(rebuilds.map(({ outcome }) => outcome.status)).toContain('contended')
  await cluster.waitForConvergence()
})
