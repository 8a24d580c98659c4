import { expect, test } from 'vitest'
import { z } from 'zod'
import { debezium, inbox, postgres, topic, view } from '../../../../actors/index.ts'
import { compileViews } from '../../../../actors/view/config.ts'
import { createMemoryPorts } from '../../../../runtime/process/profiles/embedded.ts'
import { createManualClock, createMemoryServices } from '../../../support/memory-services.ts'

const schema = z.object({ id: z.int() })
const stock = inbox(topic('stock', schema), { key: ({ id }) => id, version: () => 1 })
const main = postgres('main')
const legacy = postgres('legacy', { changes: debezium({ topicPrefix: 'cdc' }) })

const defineView = (name, source, getTopicRoutes = (_on) => []) =>
  view(name, { version: 1 }).root('core', source, {
    load: (db, keys) => db.selectFrom(name).where('id', 'in', keys).select('id as key'),
    dirty: (on) => [on(name).key('id'), ...getTopicRoutes(on)],
  })
const views = compileViews({
  views: [
    defineView('routed', main, (on) => [on.topic(topic('events', schema)).key(({ id }) => id)]).output('a', {
      fields: ['core'],
    }),
    defineView('stocked', main)
      .one('stock', stock)
      .output('b', { fields: ['stock'] }),
    defineView('captured', legacy).output('c', { fields: ['core'] }),
  ],
})

/** A cluster whose first loads are complete. `listStartedLoads` reconciles, and names the views that then have a load. */
async function createLoadedCluster() {
  const services = createMemoryServices({ views })
  const { checkpoints, fullLoads, store } = services
  for (const streamId of ['source:main', 'source:legacy'])
    await checkpoints.startEpoch(streamId, 'Streaming began.')
  await fullLoads.reconcile()
  for (const { name } of views) await store.records.sweeps.update({ id: `load/${name}` }, { state: 'done' })
  await fullLoads.reconcile()
  async function listStartedLoads() {
    await fullLoads.reconcile()
    return (await services.sweeps.find({ state: 'running' })).map(({ view, cause }) => `${view} ${cause}`)
  }
  return { ...services, listStartedLoads }
}

test.each([
  ['topic:routes.events', ['routed']],
  ['topic:inbox.stock', ['stocked']],
  ['topic:changes.legacy.cdc.public.captured', ['captured']],
  ['source:main', ['routed', 'stocked']],
  ['topic:thor.signals', ['captured', 'routed', 'stocked']],
  ['topic:replays', ['captured', 'routed', 'stocked']],
  ['topic:routes.removed', []],
  ['history:a', []],
])('a gap in %s starts a load of %j only', async (streamId, viewNames) => {
  const { checkpoints, listStartedLoads } = await createLoadedCluster()
  await checkpoints.recordGap(streamId, 'Gap injected by the test.')
  expect(await listStartedLoads()).toEqual(viewNames.map((name) => `${name} recovery`))
})

test('a stored load that also lists the epochs of unrelated topics starts no load', async () => {
  const { store, listStartedLoads } = await createLoadedCluster()
  for (const { id, epochs } of await store.records.loads.find())
    await store.records.loads.update({ id }, { epochs: `${epochs},unrelated` })
  expect(await listStartedLoads()).toEqual([])
})

test('two deployed definitions that read different topics start one load each', async () => {
  const { store } = createMemoryPorts(createManualClock())
  const processes = ['first', 'second'].map((name) => {
    const definition = defineView('item', main, (on) => [on.topic(topic(name, schema)).key(({ id }) => id)])
    return createMemoryServices({
      store,
      views: compileViews({ views: [definition.output('a', { fields: ['core'] })] }),
    })
  })
  for (const streamId of ['source:main', 'topic:routes.first', 'topic:routes.second'])
    await processes[0].checkpoints.startEpoch(streamId, 'Streaming began.')
  for (const { membership } of processes) await membership.join('address')

  const requestIds = new Set()
  for (const { fullLoads, sweeps } of [...processes, ...processes, ...processes]) {
    await fullLoads.reconcile()
    requestIds.add((await sweeps.get('load/item')).requestId)
  }
  expect(requestIds.size).toBe(2)
})

test('a lost collection is unavailable until its load ends, even while another definition is deployed', async () => {
  const { store, checkpoints, fullLoads, listStartedLoads } = await createLoadedCluster()
  const otherViews = compileViews({
    views: [defineView('captured', legacy).output('d', { fields: ['core'] })],
  })
  await createMemoryServices({ store, views: otherViews }).membership.join('address')
  const listRefilling = async () => (await fullLoads.getUnavailableOutputs()).refilling

  await checkpoints.recordGap('collection:c', 'Loss injected by the test.', { emptied: true })
  expect(await listRefilling()).toEqual(['c'])
  expect(await listStartedLoads()).toEqual(['captured recovery'])
  await fullLoads.reconcile()
  expect(await listRefilling()).toEqual(['c'])
  await store.records.sweeps.update({ id: 'load/captured' }, { state: 'done' })
  await fullLoads.reconcile()
  expect(await listRefilling()).toEqual([])
})
