import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { runCommand } from '../../deploy/local/command.ts'
import { startPostgres } from '../../deploy/local/postgres.ts'
import { startDedicatedServer } from '../support/cluster/dedicated-server.ts'
import { connectPostgres } from '../support/cluster/replication.ts'
import { startProxy } from '../support/faults/proxy.ts'
import { createItemClusterForTest, waitForDisplayedItem } from '../support/fixtures/item-cluster.ts'
import { waitUntil } from '../support/wait-until.ts'

/** Creates a cluster that reaches its source through a proxy, and starts a copy of that source's files. */
async function createClusterWithCopy({ isStandby }) {
  const primary = await startDedicatedServer(startPostgres)
  const proxy = await startProxy(primary.url)
  onTestFinished(proxy.close)
  const cluster = await createItemClusterForTest({ sources: { main: primary.url } })
  const directory = await mkdtemp(join(tmpdir(), 'thor-copy-'))
  await primary.stop()
  await runCommand(['cp', '-a', join(primary.dir, 'data'), directory])
  if (isStandby) await writeFile(join(directory, 'data', 'standby.signal'), '')
  await primary.start()
  const copy = await startPostgres({ dir: directory })
  onTestFinished(() => copy.kill().then(() => rm(directory, { recursive: true })))
  const start = (roles, url) => cluster.start({ roles, variables: { THOR_SOURCE_MAIN_URL: url } })
  return { cluster, primary, proxy, copy, start }
}

const waitForFailure = (node, message) =>
  waitUntil(async () => expect((await node.get('/ops/health')).text).toContain(message))

test('a standby is refused at start-up, and is an outage if the URL leads to it later', async () => {
  const { cluster, primary, proxy, copy, start } = await createClusterWithCopy({ isStandby: true })
  const message = 'The server at THOR_SOURCE_MAIN_URL is a standby'
  const node = await start(['router', 'worker', 'api'], primary.url)
  await expect(start(['host'], copy.url)).rejects.toThrow(message)
  const host = await start(['host'], proxy.url)
  await node.waitUntilReady()

  proxy.redirect(copy.url)
  proxy.cut()
  proxy.restore()
  await cluster.sql('update price set amount = 5')
  await waitForFailure(host, message)
  proxy.redirect(primary.url)
  await waitUntil(async () => expect(await cluster.items.countDocuments({ 'price.amount': 5 })).toBe(20))
  expect(cluster.getLostChangeAlarms()).toEqual([])
})

test('a writable copy with the same system identifier is refused, even at a known address', async () => {
  const { cluster, primary, proxy, copy, start } = await createClusterWithCopy({ isStandby: false })
  const node = await start(['router', 'host', 'worker', 'api'], primary.url)
  await node.waitUntilReady()
  await (await start(['host'], proxy.url)).stop()

  proxy.redirect(copy.url)
  await Promise.all(
    [copy.url, proxy.url].map((url) => expect(start(['host'], url)).rejects.toThrow('is a physical copy')),
  )

  await primary.stop()
  await primary.start()
  await start(['host'], primary.url)
  await cluster.sql('update price set amount = 5 where item_id = 1')
  await waitForDisplayedItem(node, 1, { price: { amount: 5 } })
  expect(cluster.getLostChangeAlarms()).toEqual([])
})

test('after a failover that leaves the old primary running, every process leaves it', async () => {
  const { cluster, proxy, copy, start } = await createClusterWithCopy({ isStandby: false })
  const node = await start(['router', 'worker', 'api'], proxy.url)
  await start(['host'], proxy.url)
  await node.waitUntilReady()

  proxy.redirect(copy.url)
  // Only a new connection reveals the failover, and the pools keep theirs open.
  await cluster.sql("select pg_terminate_backend(pid) from pg_stat_activity where backend_type = 'walsender'")
  const client = await connectPostgres(copy.url)
  onTestFinished(() => client.end())
  await client.query('update price set amount = 5')
  await waitUntil(async () => expect(await cluster.items.countDocuments({ 'price.amount': 5 })).toBe(20))
})

test('the views are rebuilt after a process that kept reading the old primary is killed', async () => {
  const { cluster, primary, proxy, copy, start } = await createClusterWithCopy({ isStandby: false })
  const node = await start(['router', 'worker', 'api'], proxy.url)
  const host = await cluster.spawn({ roles: ['host'], variables: { THOR_SOURCE_MAIN_URL: primary.url } })
  await node.waitUntilReady()

  proxy.redirect(copy.url)
  proxy.cut()
  proxy.restore()
  await waitForFailure(host, 'has two primaries')
  // The copy has no slot, which causes a load of its own. The host serves it from the old primary.
  const client = await connectPostgres(copy.url)
  onTestFinished(() => client.end())
  await waitUntil(async () => {
    expect(await cluster.items.countDocuments({ '_thor.cause': 'recovery' })).toBe(20)
    expect(await cluster.db.collection('_thor.sweeps').countDocuments({ state: 'running' })).toBe(0)
  })
  await client.query('update price set amount = 5')
  await waitUntil(async () =>
    expect(await cluster.items.countDocuments({ '_thor.cause': 'signal' })).toBe(20),
  )
  expect(await cluster.items.countDocuments({ 'price.amount': 5 })).toBe(0)

  await host.kill()
  await waitUntil(
    async () => expect(await cluster.items.countDocuments({ 'price.amount': 5 })).toBe(20),
    40_000,
  )
})
