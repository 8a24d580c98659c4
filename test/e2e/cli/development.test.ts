import { pino } from 'pino'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { postgres, view } from '../../../actors/index.ts'
import { createSystemEnvironment } from '../../../runtime/process/environment.ts'
import { createDevelopmentProfile } from '../../../runtime/process/profiles/development.ts'
import { SourceConnectors } from '../../../runtime/process/profiles/source-connectors.ts'
import { Thor } from '../../../runtime/process/thor.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { waitUntil } from '../../support/wait-until.ts'

const show = view('show', { version: 1 })
  .root('core', postgres('main'), {
    load: (db, keys) =>
      db.selectFrom('show').where('id', 'in', keys).select(['id as key', 'title', 'opens_at']),
    dirty: (on) => [on('show').key('id')],
  })
  .liveWhen(['core'], ({ core }) => core.title !== '')
  .liveWhen(['core'], ({ core }, clock) => clock.within(core.opens_at, null))
  .derive('title', ['core'], ({ core }) => core.title.trim())
  .output('shows', { fields: ['title'] })

const env = createSystemEnvironment(pino({ level: 'silent' }))

let cluster
let connectors

beforeAll(async () => {
  cluster = await createCluster({ views: [show] })
  await cluster.sql.main(`create table show (id int primary key, title text, opens_at timestamptz);
    insert into show values (1, 'One', null), (2, 'Two', '2999-01-01Z'), (3, null, null), (4, 'Four', null)`)
  connectors = new SourceConnectors({
    env,
    variables: cluster.variables,
    views: cluster.views,
    isReadOnly: true,
  })
})
afterAll(async () => {
  await connectors?.[Symbol.asyncDispose]()
  await cluster?.close()
})

async function createDevelopmentThor(maxKeys?) {
  return new Thor(
    (await createDevelopmentProfile(env, cluster.views, connectors, maxKeys)).ports,
    cluster.views,
  )
}
const explainKey = async (key) =>
  (await createDevelopmentThor()).services.keyExplainer.explain(cluster.views[0], key, {
    compareWithStore: false,
  })

test('explain names the condition that fails, its inputs and the wake-up', async () => {
  expect(await explainKey('2')).toMatchObject({
    live: false,
    reason: expect.stringMatching(/^liveWhen 2 does not hold: .*clock.within/),
    inputs: { core: { title: 'Two' } },
    outputs: [{ document: null, wakeAt: new Date('2999-01-01T00:00Z') }],
  })
})

test('explain distinguishes a missing row from a value that throws', async () => {
  expect(await explainKey('9')).toMatchObject({ live: false, reason: 'The root section "core" has no row.' })
  expect((await explainKey('3')).outputs[0].error).toMatch(/^compute:title: /)
})

test('dev creates no publication, even if it has the privilege', async () => {
  await expect((await createDevelopmentThor()).start('dev')).rejects.toThrow(/CREATE PUBLICATION/)
  expect(await cluster.sql.main('select from pg_publication')).toEqual([])
})

test('dev keeps only the first keys of a large view, and reloads when its connection is terminated', async () => {
  await cluster.sql.main(`create publication ${cluster.namespace}_main for table show`)
  const thor = await createDevelopmentThor(2)
  const [view] = cluster.views
  const readLiveTitles = async () =>
    [...(await thor.services.store.getCollection(view, view.outputs[0]).readDocuments(['1', '4']))]
      .filter(([, { stamp }]) => stamp.live)
      .map(([, { fields }]) => fields.title)
  await thor.start('dev')
  try {
    await waitUntil(async () =>
      expect([thor.services.loadStatus.loading, await readLiveTitles()]).toEqual([[], ['One']]),
    )
    await cluster.sql.main("update show set title = 'All' where id in (1, 4)")
    await waitUntil(async () => expect(await readLiveTitles()).toEqual(['All']))
    await cluster.sql.main(`select pg_terminate_backend(active_pid) from pg_replication_slots where database = current_database();
      update show set title = 'Unseen' where id in (1, 4)`)
    await waitUntil(async () => expect(await readLiveTitles()).toEqual(['Unseen']))
  } finally {
    await thor.stop()
  }
})
