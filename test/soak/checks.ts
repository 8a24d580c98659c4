import assert from 'node:assert/strict'
import { pino } from 'pino'
import { getErrorMessage } from '../../actors/core/error.ts'
import shop from '../../actors/shop/index.ts'
import { compileViews } from '../../actors/view/config.ts'
import { createSystemEnvironment } from '../../runtime/adapters/node/environment.ts'
import { splitIntoChunks } from '../../runtime/base/batching.ts'
import { openCluster } from '../../runtime/process/profiles/cluster.ts'
import { parseClusterSettings } from '../../runtime/process/settings.ts'
import { findDrift } from '../support/cluster/drift.ts'
import { fetchJson } from './harness.ts'
import { HIGHWAY_KEY, PROBE_KEYS } from './keys.ts'
import { retryUntilSuccess } from './retry-until-success.ts'

const MAX_REPORTED_MISMATCHES = 10

/** Commits new changes and waits until every path delivers them: both sources, a fan-out, the Highway and the API. */
export async function probeAllPaths(sql, api, probeNumber: number): Promise<void> {
  const name = `probe ${probeNumber}`
  await retryUntilSuccess(async () => {
    await sql.catalog('update product set name = $1 where product_no between 1 and $2', [
      name,
      PROBE_KEYS.length,
    ])
    await sql.catalog('update seller set name = $1 where seller_no = 1', [name])
    await sql.community(
      'insert into product_rating values (1, $1) on conflict (product_no) do update set review_count = $1',
      [probeNumber],
    )
  })
  await Promise.all([
    retryUntilSuccess(async () => {
      const { items } = await fetchJson(api, `/v1/products?keys=${PROBE_KEYS}`)
      assert.deepEqual(
        {
          names: items.map((item) => item.name),
          seller: items[0].seller.name,
          reviews: items[0].stats.reviews,
        },
        { names: PROBE_KEYS.map(() => name), seller: name, reviews: probeNumber },
      )
    }),
    retryUntilSuccess(async () => {
      const { state } = await fetchJson(api, '/ops/highway', {
        view: 'product',
        keys: [HIGHWAY_KEY],
        wait: true,
      })
      assert.equal(state, 'done', `The Highway job has state "${state}"; expected "done".`)
    }),
  ])
}

/**
 * Waits until the store equals a fresh build and the API agrees with plain SQL. Returns the first mismatches
 * that remain at the timeout.
 */
export async function findMismatches(sql, api, variables): Promise<string[]> {
  const views = compileViews(shop)
  const env = createSystemEnvironment(pino({ level: 'silent' }))
  const { ports, close } = await retryUntilSuccess(() =>
    openCluster(env, views, parseClusterSettings(variables), ['worker']),
  )
  let mismatches: string[] | undefined
  await retryUntilSuccess(async () => {
    mismatches = [...(await findDrift(ports, views)), ...(await findApiMismatches(sql, api))]
    assert.deepEqual(mismatches, [])
  }).catch((error) => {
    mismatches ??= [`The comparison failed: ${getErrorMessage(error)}`]
  })
  await close()
  return mismatches
}

/** Shares no code with the rebuild, and reads through the cache. */
async function findApiMismatches(sql, api): Promise<string[]> {
  const rows = await sql.catalog(`
    select product_no::text as key, p.name, p.brand, s.name as seller, s.grade::text,
      p.status = 'selling' and is_shown and s.status = 'active'
        and tstzrange(sale_starts_at, sale_ends_at) @> now() as live
    from product p join seller s using (seller_no)`)
  const serialize = (...values) => JSON.stringify(values)
  const mismatches = []
  for (const page of splitIntoChunks(rows, 200)) {
    const { items } = await fetchJson(api, `/v1/products?keys=${page.map(({ key }) => key)}`)
    const actual = new Map(
      items.map(({ key, name, brand, seller }) => [key, serialize(name, brand, seller.name, seller.grade)]),
    )
    for (const { key, name, brand, seller, grade, live } of page) {
      const expected = live ? serialize(name, brand, seller, grade) : undefined
      if (actual.get(key) !== expected) mismatches.push(`/v1/products/${key}`)
    }
  }
  return mismatches.slice(0, MAX_REPORTED_MISMATCHES)
}

/** Describes each stream's epoch and last gap, and the last request for each sweep of a whole view. */
export async function listRecoveries(api): Promise<string[]> {
  const { streams } = await retryUntilSuccess(() => fetchJson(api, '/ops/streams'))
  const sweeps = await retryUntilSuccess(() => listFullSweeps(api))
  return [
    ...streams.map((stream) => `stream ${JSON.stringify(stream)}`),
    ...sweeps.map(({ id, askedAt }) => `sweep "${id}" at ${askedAt}`),
  ]
}

export function waitForFullSweeps(api): Promise<void> {
  return retryUntilSuccess(async () => {
    const running = (await listFullSweeps(api)).filter(({ state }) => state === 'running')
    assert(running.length === 0, `Sweeps are still running: ${running.map(({ id }) => id).join(', ')}`)
  })
}

/** Omits the scheduled ones, which rebuild only a section that the traffic does not change. */
async function listFullSweeps(api) {
  const { sweeps } = await fetchJson(api, '/ops/sweeps?limit=1000')
  return sweeps.filter(({ keys, cron }) => keys.kind === 'all' && !cron)
}
