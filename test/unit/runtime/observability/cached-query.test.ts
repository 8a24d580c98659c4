import { setImmediate } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { CachedQuery } from '../../../../runtime/observability/cached-query.ts'
import { createManualClock } from '../../../support/memory-services.ts'

const createClockWithInstantTimeouts = () =>
  Object.assign(createManualClock(), { sleep: () => setImmediate() })

test('an unresponsive server is queried once, and its previous result expires', async () => {
  const env = createClockWithInstantTimeouts()
  let callCount = 0
  const query = new CachedQuery(env, () => (callCount++ === 0 ? Promise.resolve(7) : new Promise(() => {})))
  expect(await query.getResult()).toBe(7)
  env.nowMs = 5000
  expect(await query.getResult()).toBe(7)
  env.nowMs = 60_000
  expect(await query.getResult()).toBeUndefined()
  expect(callCount).toBe(2)
})

test('infrequent scrapes get the results of a slow server', async () => {
  const env = createClockWithInstantTimeouts()
  const resolvers = []
  const query = new CachedQuery(env, () => new Promise((resolve) => resolvers.push(resolve)))
  expect(await query.getResult()).toBeUndefined()
  resolvers[0](7)
  await setImmediate()
  env.nowMs = 60_000
  expect(await query.getResult()).toBe(7)
})

test('after a failure there is no result until a query succeeds', async () => {
  const env = createManualClock()
  const query = new CachedQuery(env, async () =>
    env.nowMs === 5000 ? Promise.reject(new Error('down')) : env.nowMs,
  )
  const results = []
  for (env.nowMs of [0, 5000, 10_000]) results.push(await query.getResult())
  expect(results).toEqual([0, undefined, 10_000])
})
