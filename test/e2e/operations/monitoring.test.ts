import { sql } from 'kysely'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { scrapeMetrics } from '../../support/cluster/metrics.ts'
import { servers } from '../../support/cluster/servers.ts'
import { Barrier, intercept, interceptWrites } from '../../support/faults/intercept.ts'
import { startProxy } from '../../support/faults/proxy.ts'
import { createItemCluster } from '../../support/fixtures/item-cluster.ts'
import { addDetailsSection, defineItemView, source } from '../../support/fixtures/item-view.ts'
import { waitUntil } from '../../support/wait-until.ts'

const SLOW_SECTION_SECONDS = 0.05

/** The section `slow` sleeps for `SLOW_SECTION_SECONDS`, and fails for an item whose weight is 0. */
const view = addDetailsSection(defineItemView())
  .one('slow', source, {
    load: (db, keys) =>
      db
        .selectFrom('item')
        .where('id', 'in', keys)
        .select(['id as key', sql`1000 / weight`.as('units')])
        .select(sql`(select 1 from pg_sleep(${sql.lit(SLOW_SECTION_SECONDS)}))`.as('pause')),
    dirty: (on) => [on('item', ['weight']).key('id')],
  })
  .output('items', { fields: ['details', 'seller', 'slow'] })

const barriers = { lane: new Barrier(), consumer: new Barrier(), stream: new Barrier() }

/** Makes the ports hang at `barriers` without an error, as a bug in a client library would. */
function installBarriers(ports, views) {
  intercept(ports.broker, 'consume', (consume, topic, group, createHandler, signal) => {
    const createBlockingHandler = (assignment) => {
      const handler = createHandler(assignment)
      intercept(handler, 'deliver', (deliver) => barriers.consumer.pass().then(deliver))
      return handler
    }
    return consume.withArguments(topic, group, createBlockingHandler, signal)
  })
  intercept(ports.getConnector(views[0].root.source).changeSource, 'open', async (open) => {
    const result = await open()
    if (result.stream)
      intercept(result.stream, 'next', (next) => next().finally(() => barriers.stream.pass()))
    return result
  })
  return interceptWrites((_, write) => barriers.lane.pass().then(write))(ports, views)
}

let cluster
let node
let mongoProxy
let weight = 100
const increaseWeight = (where = 'true') => cluster.sql(`update item set weight = ${++weight} where ${where}`)
const waitForMetrics = (assertion) => waitUntil(async () => assertion(await scrapeMetrics(node)), 60_000)
const waitUntilHealthy = () =>
  waitUntil(async () => expect((await node.get('/healthz')).body.status).toBe('ok'))

beforeAll(async () => {
  mongoProxy = await startProxy(servers.mongo)
  const variables = { THOR_STALL_MS: '2000', THOR_MAX_RETRIES: '1', THOR_RETRY_DELAY_MS: '1' }
  cluster = await createItemCluster({ views: [view], variables })
  node = await cluster.start({ wrap: installBarriers, variables: { THOR_MONGO_URL: mongoProxy.url } })
  await node.waitUntilReady()
})

afterAll(async () => {
  for (const barrier of Object.values(barriers)) barrier.open()
  mongoProxy.restore()
  await cluster.close()
  await mongoProxy.close()
})

describe('metrics', () => {
  test('track a change from its route to its document', async () => {
    await increaseWeight()
    await waitForMetrics((getMetric) =>
      expect(getMetric('thor_freshness_seconds_count', { lane: 'live' })).toBe(20),
    )

    const getMetric = await scrapeMetrics(node)
    expect(getMetric('thor_changes_total')).toBe(20)
    expect(getMetric('thor_route_signals_total', { route: 'details.0.item' })).toBe(20)
    expect(getMetric('thor_route_signals_total', { route: 'core.0.item' })).toBeUndefined()
    expect(getMetric('thor_rebuilds_total', { lane: 'live', outcome: 'rebuilt' })).toBe(20)
    expect(getMetric('thor_writes_total')).toBeGreaterThanOrEqual(40)
    expect(getMetric('thor_freshness_seconds_bucket', { lane: 'live', le: '0.04' })).toBe(0)
    expect(getMetric('thor_freshness_seconds_sum', { lane: 'live' })).toBeGreaterThan(
      20 * SLOW_SECTION_SECONDS,
    )
    expect(getMetric('thor_slot_active', { source: 'main' })).toBe(1)
    expect(getMetric.text.match(/^(?!#|thor_|$).*/gm)).toBeNull()
  })

  // A descheduled process receives several results at once, which distorts one batch's timings. So retry.
  test('distinguish a slow section from a fast one in the same round trip', () =>
    waitUntil(async () => {
      const before = await scrapeMetrics(node)
      const getIncrease = (getMetric, name, labels) => getMetric(name, labels) - before(name, labels)
      await increaseWeight('id = 1')
      await waitForMetrics((getMetric) =>
        expect(getIncrease(getMetric, 'thor_signals_total', { lane: 'live' })).toBe(1),
      )
      const after = await scrapeMetrics(node)
      expect(getIncrease(after, 'thor_section_seconds_sum', { section: 'slow' })).toBeGreaterThan(
        SLOW_SECTION_SECONDS / 2,
      )
      expect(getIncrease(after, 'thor_section_seconds_sum', { section: 'details' })).toBeLessThan(
        SLOW_SECTION_SECONDS / 2,
      )
    }))

  test('report pending work, and count coalesced signals and write conflicts', async () => {
    const before = await scrapeMetrics(node)
    barriers.lane.close()
    for (let signalCount = 1; signalCount <= 4; signalCount++) {
      await increaseWeight('id = 1')
      await waitForMetrics((getMetric) => expect(getMetric('thor_lag_messages')).toBe(signalCount))
    }
    await waitForMetrics((getMetric) => expect(getMetric('thor_lag_seconds')).toBeGreaterThan(1))
    const whileBlocked = await scrapeMetrics(node)
    expect(whileBlocked('thor_live_actors')).toBe(1)
    expect(whileBlocked('thor_oldest_work_seconds', { lane: 'live' })).toBeGreaterThan(1)

    await cluster.items.updateOne({ _id: 1n }, { $unset: { _thor: 1 } })
    barriers.lane.open()
    await waitForMetrics((getMetric) => expect(getMetric('thor_lag_messages')).toBe(0))
    const after = await scrapeMetrics(node)
    const getIncrease = (name) => after(name, { lane: 'live' }) - before(name, { lane: 'live' })
    expect(
      ['signals', 'coalesced', 'conflicts'].map((counter) => getIncrease(`thor_${counter}_total`)),
    ).toEqual([4, 3, 1])
    expect([after('thor_lag_seconds'), after('thor_oldest_work_seconds')]).toEqual([0, 0])
  })
})

describe('health', () => {
  test.each([
    ['lane', () => 'live lane of item'],
    ['consumer', () => `reader of ${cluster.namespace}.signals`],
    ['stream', () => 'changes of main'],
  ])('fails while the %s is stalled, and recovers when it resumes', async (name, getPart) => {
    barriers[name].close()
    await increaseWeight('id = 1')
    await waitUntil(async () => {
      const { status, body } = await node.get('/healthz')
      expect([status, body.status, body.failing]).toEqual([
        503,
        'stalled',
        expect.arrayContaining([getPart()]),
      ])
    })
    expect((await scrapeMetrics(node))('thor_stalled_seconds', { part: getPart() })).toBeGreaterThan(1)
    expect(cluster.logs).toContainEqual(expect.objectContaining({ alarm: 'stall', part: getPart() }))
    barriers[name].open()
    await waitUntilHealthy()
  })
})

// Must run after the stall tests: its recovery sweep would otherwise be what stalls.
test('metrics count failures, drift, lost changes and display reads', async () => {
  await cluster.items.updateOne({ _id: 3n }, { $set: { 'details.weight': -1 } })
  await node.post('/ops/audits/item', {})
  await waitForMetrics((getMetric) =>
    expect(getMetric('thor_drift_documents', { kind: 'differing' })).toBe(1),
  )

  await cluster.sql('update item set weight = 0 where id = 2')
  await node.thor.services.checkpoints.recordGap('source:main', 'Gap injected by the test.')
  await node.get('/v1/items?keys=4,5')
  await waitForMetrics((getMetric) => {
    expect(getMetric('thor_dead_letters', { view: 'item' })).toBe(1)
    expect(getMetric('thor_retries_total')).toBeGreaterThan(0)
    expect(getMetric('thor_section_errors_total', { section: 'slow' })).toBeGreaterThan(1)
    expect(getMetric('thor_section_errors_total', { section: 'details' })).toBe(0)
    expect(getMetric('thor_lost_changes_timestamp_seconds')).toBeGreaterThan(Date.now() / 1000 - 120)
    expect(getMetric('thor_reads_total', { from: 'store' })).toBe(2)
  })
})

test('the health check passes during an outage, even with a stall, and scrapes still succeed', async () => {
  barriers.consumer.close()
  await increaseWeight('id = 1')
  await waitUntil(async () => expect((await node.get('/healthz')).status).toBe(503))
  node.thor.services.health.reportFailure('a server', new Error('Outage injected by the test.'))
  expect(await node.get('/healthz')).toMatchObject({ status: 200, body: { status: 'degraded' } })

  // The stall outlasted the gauges' cache TTL, so this scrape queries MongoDB.
  mongoProxy.hang()
  const scraped = await Promise.race([scrapeMetrics(node), node.thor.services.store.ping().catch(() => {})])
  expect(scraped('thor_failing_seconds', { part: 'a server' })).toBeGreaterThanOrEqual(0)
})
