import { expect, test } from 'vitest'
import { clickButton, openConsole, waitForText } from '../../support/browser.ts'
import { createItemClusterForTest } from '../../support/fixtures/item-cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const MARKUP = '<img src=x onerror=alert(1)>'

test('an operator finds a stale document, sees the cause and repairs it in the console', async () => {
  const cluster = await createItemClusterForTest({ variant: 'details', variables: { THOR_MAX_RETRIES: '1' } })
  // The console's process has no source connections, so it must request the fresh build from a peer.
  const [api] = await Promise.all([
    cluster.start({ roles: ['api'] }),
    cluster.start({ roles: ['router', 'host', 'worker'] }),
  ])
  const { page, getPanel, signIn } = await openConsole(api.url)
  await api.waitUntilReady()

  // MongoDB rejects the new document. Removing the validator sends no signal, so only the operator can repair it.
  await cluster.db.command({ collMod: 'items', validator: { 'details.version': { $ne: 1 } } })
  await cluster.sql(`update seller set name = '${MARKUP}' where id = 1`)
  await waitUntil(async () => expect((await cluster.findDocument(7)).seller.name).toBe(MARKUP))
  await cluster.incrementVersion(7)

  await signIn('wrong')
  await waitForText(page, 'That token was refused.')
  await signIn()
  await page.getByRole('link', { name: 'See 1 stale document' }).click()
  await waitForText(getPanel('Dead letters'), 'write:items')
  await getPanel('Dead letters').getByRole('link', { name: 'item 7' }).click()

  const comparison = getPanel('Stored against fresh: items')
  await waitForText(page.getByRole('alert'), /write:items.*failed validation/)
  await waitForText(getPanel('Lifecycle').locator('[aria-current]'), 'failed')
  await waitForText(comparison, 'differing')
  expect(await comparison.locator('.highlighted td').allTextContents()).toEqual(['details.version', '0', '1'])
  await waitForText(comparison, MARKUP)

  await clickButton(page, 'Send to the Highway')
  await waitForText(page.getByRole('status'), 'item 7 failed at write:items')

  await cluster.db.command({ collMod: 'items', validator: {} })
  expect((await api.get('/v1/items/7')).body.details.version).toBe(0)
  await clickButton(page, 'Send to the Highway')
  await waitForText(page.getByRole('status'), 'Rebuilt item 7, which changed details.')
  await waitForText(getPanel('Lifecycle').locator('[aria-current]'), 'idle')
  await waitForText(comparison, 'same')
  expect((await api.get('/v1/items/7')).body.details.version).toBe(1)
  expect((await api.get('/ops/dead-letters/item')).body.deadLetters).toEqual([])
})
