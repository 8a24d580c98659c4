import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import {
  rebindHistoryCheckpoint,
  rebindSignalsCheckpoint,
  rebindSourceCheckpoints,
} from '../../formats/checkpoints.ts'
import { readSample, restoreSample } from '../../formats/sample.ts'
import { createSampleCluster } from '../../formats/view.ts'
import { waitUntil } from '../../support/wait-until.ts'

/** What commit 259b41a stores for the view of formats/view.ts, including that commit's fingerprint. */
const RELEASED_SAMPLE = '3.json'
const FULL_SWEEP_ID = 'load/item'

describe('an upgrade from commit 259b41a with unfinished work', () => {
  let cluster
  let sample
  let api
  const getBody = async (path) => (await api.get(path)).body
  const getCapturedRevision = (key) =>
    sample.collections.items.find(({ _id }) => Number(_id.$numberLong) === key)._thor.revision
  const getSourcePosition = async () =>
    BigInt((await cluster.db.collection('_thor.marks').findOne({ _id: 'source:main/position' })).position)
  const listRunningSweeps = async () =>
    (await getBody('/ops/sweeps')).sweeps.filter(({ state }) => state === 'running')

  beforeAll(async () => {
    // The source as the capture left it, except that the invalid prices of items 4 and 5 have been corrected.
    cluster = await createSampleCluster(100, 'changed')
    await cluster.sql.main(`update item set listed = false where id = 2;
      update item set won = case id when 3 then 90 when 6 then 80 else 70 end where id between 3 and 6`)
    sample = await readSample(RELEASED_SAMPLE)
    await restoreSample(cluster, sample)
    await rebindSourceCheckpoints(cluster)
    await rebindSignalsCheckpoint(cluster)
    await rebindHistoryCheckpoint(cluster)
    // Committed while Thor is stopped, so it waits in the replication slot.
    await cluster.sql.main('update item set won = 60 where id = 1')
    // The sweep for a new fingerprint rebuilds every document, which would mask unfinished work.
    await cluster.db.collection('_thor.sweeps').updateOne({ _id: FULL_SWEEP_ID }, { $set: { paused: true } })
    api = await cluster.start({ roles: ['api'] })
    await api.waitUntilReady()
  })
  afterAll(() => cluster?.close())

  test('serves the stored documents before any is rebuilt', async () => {
    expect(await cluster.db.collection('items').distinct('_thor.definition')).toEqual([sample.definition])
    expect(await getBody('/v1/items?keys=1,2,3,7,8')).toMatchObject({
      items: [{ price: 100 }, { price: 90 }, { maker: { name: 'first' } }, { stock: { left: 3 } }],
      missing: ['2'],
    })
  })

  test('finishes the WAL backlog, the signal, the jobs and the sweeps without a full sweep', async () => {
    const initialPosition = await getSourcePosition()
    await cluster.start({ roles: ['router', 'host', 'worker'] })
    await waitUntil(async () => {
      const documents = await cluster.db.collection('items').find().toArray()
      expect(Object.fromEntries(documents.map((document) => [document._id, document]))).toMatchObject({
        1: { price: 60 },
        2: { _thor: { cause: 'highway', live: false } },
        3: { _thor: { revision: getCapturedRevision(3) } },
        4: { _thor: { cause: 'highway' }, price: 70 },
        5: { _thor: { cause: 'retry' }, price: 70 },
        6: { _thor: { cause: 'signal' }, price: 80 },
        7: { _thor: { cause: 'fan-out' }, maker: { name: 'changed' } },
        8: { _thor: { cause: 'highway' }, stock: { left: 3 } },
        9: { _thor: { cause: 'backfill' } },
        // The range backfill resumes after its cursor.
        10: { _thor: { revision: getCapturedRevision(10) } },
        11: { _thor: { cause: 'backfill' } },
        14: { _thor: { cause: 'backfill' } },
      })
      expect(await getSourcePosition()).toBeGreaterThan(initialPosition)
      expect(await listRunningSweeps()).toEqual([])
      expect(await getBody('/ops/hosts')).toMatchObject({ lag: 0, unowned: [] })
    })
    const [highwayJob] = sample.queues.highway
    expect(await getBody(`/ops/highway/${highwayJob.opts.jobId}?wait=true`)).toMatchObject({ state: 'done' })
    await cluster.waitForConvergence()
  })

  test('sweeps the view once if its fingerprint has changed, and otherwise not at all', async () => {
    const definition = cluster.views[0].definitionId
    const hasNewFingerprint = definition !== sample.definition
    await waitUntil(async () =>
      expect(await cluster.db.collection('_thor.loads').findOne()).toMatchObject({ definition }),
    )
    const sweepPath = `/ops/sweeps/${encodeURIComponent(FULL_SWEEP_ID)}`
    if (hasNewFingerprint) expect((await api.post(`${sweepPath}/resume`)).status).toBe(200)
    const cause = hasNewFingerprint ? 'definition' : 'first-load'
    await waitUntil(async () => expect(await getBody(sweepPath)).toMatchObject({ state: 'done', cause }))

    expect(
      await cluster.db
        .collection('items')
        .distinct('_thor.definition', { '_thor.cause': { $ne: 'sentinel' } }),
    ).toEqual([definition])
    // Each full sweep is logged with its definition and cause when it is requested.
    const sweepLogs = cluster.logs.filter((record) => record.definition && record.cause)
    expect(sweepLogs).toMatchObject(hasNewFingerprint ? [{ view: 'item', definition, cause }] : [])
  })

  test('continues the history without a gap or a duplicate', () =>
    waitUntil(async () => {
      const { items, gaps } = await getBody('/v1/items/1/history')
      expect([items.map(({ values }) => values.price), gaps]).toEqual([[60, 100], []])
    }))

  test('ends with no drift, no dead letter, no new dead message, no new epoch and no alarm', async () => {
    await cluster.waitForConvergence()
    expect((await getBody('/ops/dead-letters/item')).deadLetters).toEqual([])
    expect((await getBody('/ops/dead-messages')).deadMessages).toMatchObject([
      { value: { text: 'unreadable' } },
    ])
    const getEpochs = (records) => Object.fromEntries(records.map(({ _id, epoch }) => [_id, epoch]))
    const streams = await cluster.db.collection('_thor.streams').find().toArray()
    expect(getEpochs(streams)).toEqual(getEpochs(sample.collections['_thor.streams']))
    expect(cluster.logs.filter(({ alarm, level }) => alarm || level > 40)).toEqual([])
  })
})
