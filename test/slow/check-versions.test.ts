import { afterAll, beforeAll, expect, test } from 'vitest'
import { getWatchedRoutes, getWatchedTables } from '../../actors/routing/watched-routes.ts'
import { compileViews } from '../../actors/view/config.ts'
import { readCatalog } from '../../runtime/adapters/postgres/catalog/catalog-snapshot.ts'
import { getPublicationSql } from '../../runtime/adapters/postgres/checks/publication.ts'
import { checkQueries } from '../../runtime/adapters/postgres/checks/queries.ts'
import { checkRoutes } from '../../runtime/adapters/postgres/checks/routes.ts'
import { checkServer } from '../../runtime/adapters/postgres/checks/server.ts'
import { PostgresDatabase } from '../../runtime/adapters/postgres/database.ts'
import { EmbeddedPostgres } from '../../runtime/adapters/postgres/pglite/embedded-postgres.ts'
import {
  CHECK_CASES,
  createItemView,
  createQuery,
  formatDiagnostic,
  mainSource,
  SCHEMA,
} from '../support/fixtures/check-cases.ts'

// The check reads PostgreSQL's parse trees, which change between major versions. PGlite has the newest.
let postgres
beforeAll(async () => {
  postgres = await EmbeddedPostgres.start()
  await postgres.runScript(SCHEMA)
})
afterAll(() => postgres?.close())

test.each(CHECK_CASES)('%s', async (_, shape, loadSql, dirty, expected) => {
  const database = new PostgresDatabase(postgres)
  const views = compileViews({ views: [createItemView(shape, { load: createQuery(loadSql), dirty })] })
  const watchedRoutes = getWatchedRoutes(views, mainSource)
  const catalog = await readCatalog(database.sql, '', getWatchedTables(watchedRoutes))
  const diagnostics = [
    ...checkRoutes(catalog, watchedRoutes),
    ...(await checkQueries(database, catalog, views, mainSource)),
  ]
  expect(diagnostics.map(formatDiagnostic)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)))
})

// From PostgreSQL 18, a generated column in the replica identity can make a published table reject updates.
test.each([
  ['a stored column', 'stored', '', /FULL;$/],
  ['an existing publication', 'stored', 'create publication thor for table part', /FULL;$/],
  ['another publication', 'stored', 'create publication external for table part', /publication external/],
  ['a virtual column', 'virtual', '', /twice is a virtual column/],
  [
    'a virtual column and a full replica identity',
    'virtual',
    'alter table part replica identity full',
    /cannot be published/,
  ],
  [
    'a virtual column and no primary key',
    'virtual',
    'alter table part drop constraint part_pkey',
    /virtual column/,
  ],
])('the printed SQL leaves a table writable, with %s', async (_, storage, setupSql, expected) => {
  await postgres.runScript(`drop publication if exists thor, external; drop table if exists part;
    create table part (id int primary key, item_id int, twice int generated always as (id * 2) ${storage});
    insert into part values (1, 1); ${setupSql}`)
  const section = {
    load: createQuery('select item_id as key from part where item_id in @'),
    dirty: (on) => [on('part').key('item_id')],
  }
  const watchedRoutes = getWatchedRoutes(
    compileViews({ views: [createItemView('one', section)] }),
    mainSource,
  )
  const catalog = await readCatalog(new PostgresDatabase(postgres).sql, 'thor', ['item', 'part'])
  const diagnostics = [...checkRoutes(catalog, watchedRoutes)]
  expect(diagnostics.map(formatDiagnostic)).toEqual([expect.stringMatching(expected)])

  const fixes = [...diagnostics, ...checkServer(catalog, 'thor')].map(({ sql = '' }) => sql)
  await postgres.runScript(
    fixes.filter((sql) => !sql.startsWith('ALTER SYSTEM')).join('') +
      (getPublicationSql(catalog, 'thor') ?? ''),
  )
  const update = postgres.runScript('update part set item_id = 2')
  await expect(update).resolves.toBeUndefined()
})
