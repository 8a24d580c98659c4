import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { rebindHistoryCheckpoint } from '../../formats/checkpoints.ts'
import { readSample, restoreSample, SAMPLE_FILES } from '../../formats/sample.ts'
import { createSampleCluster } from '../../formats/view.ts'
import { intercept } from '../../support/faults/intercept.ts'
import { waitUntil } from '../../support/wait-until.ts'

/** Without this, the workers would re-enqueue the jobs and never need to read the sample's. */
function discardNewJobs(ports) {
  intercept(ports.jobs, 'getQueue', (getQueue) => {
    const queue = getQueue()
    intercept(queue, 'add', async () => [])
    return queue
  })
  return ports
}

describe.each(SAMPLE_FILES)('sample %s', (fileName) => {
  let cluster
  let api
  const getBody = async (path) => (await api.get(path)).body
  const getPriceHistory = async (key) =>
    (await getBody(`/v1/items/${key}/history`)).items.map(({ values }) => values.price)

  // The source differs from the sample, no router runs, and the sample is given the current fingerprint.
  // So only the sample's unfinished work can change a document.
  beforeAll(async () => {
    cluster = await createSampleCluster(777, 'second')
    await restoreSample(cluster, await readSample(fileName, { definition: cluster.views[0].definitionId }))
    // These bind the store to the namespace and the source that the sample was captured with.
    await cluster.db
      .collection('_thor.marks')
      .deleteMany({ $or: [{ stream: /\.signals$/ }, { part: 'coverage' }] })
    for (const name of ['_thor.cluster', '_thor.sources']) await cluster.db.collection(name).deleteMany()
    api = await cluster.start({ roles: ['api'] })
    await api.thor.services.store.prepare(cluster.views)
    await api.waitUntilReady()
  })
  afterAll(() => cluster?.close())

  test('its documents and history are served', async () => {
    expect(await getBody('/v1/items?keys=1,2,4,5,8')).toMatchObject({
      items: [{ price: 100 }, { price: 100 }, { price: 100 }, { stock: { left: 3 } }],
      missing: ['2'],
    })
    expect(await getPriceHistory(3)).toEqual([90, 100])
    expect((await getBody('/v1/items/3/lowest')).lowest.value).toBe(90)
  })

  test('its operational records are listed', async () => {
    expect((await getBody('/ops/pins/item')).pins).toEqual([{ key: '1', reason: 'A best seller' }])
    expect(await getBody('/ops/audits/item')).toMatchObject({ view: 'item', sample: 100 })
    expect((await api.get('/ops/dead-letters/item')).text).toMatch('The price is negative.')
    expect((await api.get('/ops/dead-messages')).text).toMatch('is not valid JSON')
    expect((await getBody('/ops/streams')).streams).toContainEqual(
      expect.objectContaining({ id: 'source:main' }),
    )
    expect((await api.thor.services.checkpoints.getPositions('source:main')).get('position')).toMatch(/^\d+$/)
    const running = (await getBody('/ops/sweeps')).sweeps.filter(({ state }) => state === 'running')
    expect(running.map(({ cause }) => cause).sort()).toEqual(['backfill', 'backfill', 'fan-out'])
  })

  test('its signal and jobs are processed, and its sweeps resume from their cursors', async () => {
    await rebindHistoryCheckpoint(cluster)
    await cluster.start({ roles: ['host', 'worker'], wrap: discardNewJobs })

    await waitUntil(async () => {
      const stored = await cluster.db.collection('items').find().toArray()
      const summaries = stored.map(({ _id, _thor, price, maker, stock }) => [
        _id,
        [_thor.cause, price, maker?.name, stock?.left, _thor.owed?.state].filter(Boolean).join(' '),
      ])
      expect(Object.fromEntries(summaries)).toMatchObject({
        1: 'first-load 100',
        2: 'highway 777',
        4: 'highway 777',
        5: 'retry 777',
        6: 'signal 777',
        7: 'fan-out 100 second',
        8: 'highway 777 3',
        9: 'backfill 777',
        10: 'backfill 100',
        14: 'backfill 777',
      })
      expect(await getPriceHistory(2)).toEqual([777, undefined, 100])
    })
    expect(cluster.logs.filter(({ level }) => level > 30)).toEqual([])
  })
})
