import { pino } from 'pino'
import { expect, onTestFinished, test, vi } from 'vitest'
import { compileViews } from '../../actors/view/config.ts'
import { serve } from '../../api/http/serve.ts'
import { createSystemEnvironment } from '../../runtime/adapters/node/environment.ts'
import { openEmbedded } from '../../runtime/process/profiles/embedded.ts'
import { parseLocalSettings } from '../../runtime/process/settings.ts'
import { Thor } from '../../runtime/process/thor.ts'
import { intercept } from '../support/faults/intercept.ts'
import { getSeedSql } from '../support/fixtures/item-schema.ts'
import { defineItemView } from '../support/fixtures/item-view.ts'
import { waitUntil } from '../support/wait-until.ts'

const DAY_MS = 24 * 60 * 60 * 1000
const TIMEOUT_MS = 30_000

test('a price counts as the lowest until 30 days after it was replaced', async () => {
  const history = { fields: ['price'], lowest: 'price.amount', store: 'history' }
  const views = compileViews({
    views: [defineItemView().output('items', { fields: ['price'], store: 'items', history })],
  })
  const logger = pino({ level: 'silent' })
  let elapsedDays = 0
  const env = createSystemEnvironment(logger)
  intercept(env, 'now', (now) => now() + elapsedDays * DAY_MS)
  const embedded = await openEmbedded(env, views)
  onTestFinished(embedded.close)
  await embedded.script(getSeedSql('basic', 20))
  const { url, stop } = await serve(new Thor(embedded.ports, views), parseLocalSettings({ THOR_PORT: '0' }), {
    logger,
  })
  onTestFinished(stop)
  const getBody = async (route) => (await fetch(`${url}/v1/items/1/${route}`)).json()
  const waitForLatestPrice = (price) =>
    waitUntil(
      async () =>
        expect((await getBody('history')).items[0].values).toEqual({ price: { amount: price, until: null } }),
      TIMEOUT_MS,
    )

  await waitForLatestPrice(100)
  for (const [day, price] of [
    [1, 50],
    [10, 80],
  ]) {
    elapsedDays = day
    await embedded.sql(`update price set amount = ${price} where item_id = 1`)
    await waitForLatestPrice(price)
  }
  const waitForLowestPrice = (value, complete) =>
    waitUntil(
      async () => expect(await getBody('lowest')).toMatchObject({ lowest: { value }, complete }),
      TIMEOUT_MS,
    )
  await waitForLowestPrice(50, false)
  elapsedDays = 39
  await waitForLowestPrice(50, true)
  elapsedDays = 41
  await waitForLowestPrice(80, true)
  expect((await fetch(`${url}/v1/items/1/history`)).headers.has('etag')).toBe(true)

  // While appends fail, the history lacks the current price, so it must report `complete: false`.
  const { entries } = embedded.ports.store.getHistory(views[0], views[0].outputs[0])
  const append = vi.spyOn(entries, 'append').mockRejectedValue(new Error('The store is full.'))
  await embedded.sql('update price set amount = 10 where item_id = 1')
  await waitUntil(() => expect(append).toHaveBeenCalled(), TIMEOUT_MS)
  elapsedDays = 42
  await waitForLowestPrice(80, false)
  append.mockRestore()
  await waitForLatestPrice(10)
  elapsedDays = 43
  await waitForLowestPrice(10, true)
})
