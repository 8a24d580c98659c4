import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { expect, onTestFinished, test } from 'vitest'
import { findFreePort } from '../../deploy/local/free-port.ts'
import { REPOSITORY_ROOT } from '../../deploy/local/thor.ts'
import { getSignalsTopic } from '../../runtime/state/stream-ids.ts'
import { clickButton, openConsole, waitForText } from '../support/browser.ts'
import { createClient } from '../support/cluster/cluster.ts'
import { createItemClusterForTest } from '../support/fixtures/item-cluster.ts'
import { waitUntil } from '../support/wait-until.ts'

async function startDemo() {
  const port = await findFreePort()
  const env = { ...process.env, THOR_PORT: String(port), THOR_DEMO_PRODUCTS: '200' }
  const demo = spawn(process.execPath, ['api/cli/main.ts', 'demo'], {
    cwd: REPOSITORY_ROOT,
    env,
    stdio: 'ignore',
  })
  const exited = once(demo, 'exit')
  onTestFinished(async () => {
    demo.kill('SIGKILL')
    await exited
  })
  const client = createClient(`http://127.0.0.1:${port}`)
  await client.waitUntilReady()
  return client
}

test("the demo's storefront shows each change", async () => {
  const demo = await startDemo()
  const { page, getPanel, navigateTo } = await openConsole(demo.url)
  const firstCard = page.locator('.card').first()
  const results = getPanel('From click to card')
  await navigateTo('Storefront')

  await page.getByLabel('Sale price').fill('20000')
  await clickButton(page, 'Change')
  await waitForText(firstCard, '₩18,000')
  await waitForText(firstCard, /^[\d.]+ m?s$/)

  await page.getByLabel('Seller').fill('<b>Orchard</b>')
  await clickButton(page, 'Rename')
  await waitForText(results, /One seller row reached [2-9] cards/)
  await waitForText(firstCard, '<b>Orchard</b>')

  await clickButton(page, 'Flash sale')
  await waitForText(results, 'fell to ₩18,000')
  const rebuildCount = Number(await results.locator('.rebuilds > :last-child').textContent())
  expect(rebuildCount).toBeGreaterThan(0)
  expect(rebuildCount).toBeLessThan(250)

  await clickButton(page, 'Start a coupon')
  await waitForText(firstCard, '₩14,400')
  await waitForText(firstCard, '₩16,200')

  await page.getByRole('link', { name: 'product 1' }).click()
  await getPanel('History of price.final').locator('canvas').waitFor()
  await waitForText(getPanel('Recent rebuilds'), 'wake-up')
})

test('the overview covers the whole cluster, and buttons control sweeps and replay dead letters', async () => {
  const cluster = await createItemClusterForTest({ variant: 'details', variables: { THOR_MAX_RETRIES: '1' } })
  const [api, host] = await Promise.all([
    cluster.start({ roles: ['api'] }),
    cluster.start({ roles: ['router', 'host', 'worker'] }),
  ])
  await api.waitUntilReady()
  const { page, getPanel, navigateTo, signIn } = await openConsole(api.url)
  await signIn()

  await waitForText(getPanel('Hosts and other processes').getByRole('row', { name: host.url }), /^3$/)
  await waitUntil(async () => {
    await cluster.incrementVersion(1)
    expect(await getPanel('Freshness, median').textContent()).toMatch(/p99 [\d.]+ m?s/)
  })
  await waitForText(getPanel('Slowest sections'), 'details')
  await waitForText(getPanel('Busiest routes'), 'item')

  const { id } = (await api.post('/ops/sweeps', { view: 'item', rate: 1 })).body
  const sweepRow = page.getByRole('row', { name: id })
  await navigateTo('Sweeps')
  await clickButton(sweepRow, 'Pause')
  await waitForText(sweepRow, 'paused')
  await clickButton(sweepRow, 'Resume')
  await waitForText(sweepRow, 'running')
  await clickButton(sweepRow, 'Cancel')
  await waitForText(sweepRow, 'cancelled')

  await cluster.db.command({ collMod: 'items', validator: { 'details.weight': { $ne: 2 } } })
  await cluster.sql('update item set weight = 2 where id in (4, 5)')
  await navigateTo('Late and failing')
  await waitForText(page, 'Replay 2 items')
  await cluster.db.command({ collMod: 'items', validator: {} })
  await clickButton(page, 'Replay 2 items')
  await waitForText(page, 'There are no dead letters.')
  expect((await cluster.findDocument(5)).details.weight).toBe(2)

  const { broker, options } = host.thor.services
  await broker.publish(getSignalsTopic(options.namespace), [{ partition: 0, value: Buffer.from('{}') }])
  await waitForText(getPanel('Dead messages'), 'Invalid signal record')
  await clickButton(getPanel('Dead messages'), 'Replay')
  await waitForText(getPanel('Dead messages'), 'replayed')
})

test('a key whose signal is still in Kafka is listed as late, and a button rebuilds it', async () => {
  const cluster = await createItemClusterForTest({ variant: 'details' })
  const [otherRoles, host] = await Promise.all([
    cluster.start({ roles: ['router', 'worker', 'api'] }),
    cluster.start({ roles: ['host'] }),
  ])
  await otherRoles.waitUntilReady()
  await host.stop()
  const version = await cluster.incrementVersion(3)
  const { getPanel, navigateTo, signIn } = await openConsole(otherRoles.url)
  await signIn()
  await waitForText(getPanel('Oldest waiting'), 'item')
  await navigateTo('Late and failing')
  await clickButton(getPanel('Late').getByRole('row', { name: 'item 3' }), 'Highway')
  await cluster.waitForVersion(3, version)
})

test('no state is highlighted while the owner does not respond', async () => {
  const cluster = await createItemClusterForTest({ variant: 'details' })
  const withUnresponsivePeers = (ports) => ({
    ...ports,
    peers: { ...ports.peers, getActorReport: () => Promise.reject(new Error('Request timed out.')) },
  })
  const [api] = await Promise.all([
    cluster.start({ roles: ['api'], wrap: withUnresponsivePeers }),
    cluster.start({ roles: ['host'] }),
  ])
  const { page, getPanel, signIn } = await openConsole(api.url)
  await signIn()
  await page.getByLabel('Key').fill('one')
  await page.keyboard.press('Enter')
  await waitForText(page.getByRole('alert'), 'integer within int64')
  await page.getByLabel('Key').fill('1')
  await page.keyboard.press('Enter')
  await waitForText(getPanel('Lifecycle'), 'The owning host did not respond')
  expect(await getPanel('Lifecycle').locator('.state').count()).toBe(5)
  expect(await getPanel('Lifecycle').locator('[aria-current]').count()).toBe(0)
})

test('Bull Board opens from the console, and its cookie authorizes no other route', async () => {
  const cluster = await createItemClusterForTest({ variant: 'details' })
  const thor = await cluster.start({ roles: ['api'] })
  const { page, navigateTo, signIn } = await openConsole(thor.url)
  await signIn()
  await navigateTo('Queues')
  for (const queue of ['highway', 'retry', 'fanout', 'backfill']) await waitForText(page, queue)

  const [{ name, value }] = await page.context().cookies()
  const getStatus = async (path, cookieValue?, method = 'GET') =>
    (
      await fetch(thor.url + path, {
        method,
        headers: cookieValue ? { cookie: `${name}=${cookieValue}` } : {},
      })
    ).status
  expect(await getStatus('/queues/api/queues', value)).toBe(200)
  expect(await getStatus('/queues/api/queues')).toBe(401)
  expect(await getStatus('/queues/api/queues', `9${value}`)).toBe(401)
  expect(await getStatus('/queues/api/queues/highway/pause', value, 'PUT')).toBe(404)
  expect(await getStatus('/ops/console/metadata', value)).toBe(401)
  expect(await getStatus('/peer/figures', value, 'POST')).toBe(401)

  await page.goto(thor.url)
  await clickButton(page, 'Sign out')
  await page.getByLabel('Token').waitFor()
  expect(await page.context().cookies()).toEqual([])
})
