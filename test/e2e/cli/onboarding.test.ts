import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import pg from 'pg'
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { getExitCode } from '../../../api/cli/common/exit.ts'
import { loadViews } from '../../../api/cli/common/load-views.ts'
import { program } from '../../../api/cli/program.ts'
import { REPOSITORY_ROOT } from '../../../deploy/local/thor.ts'
import { createClient, createCluster } from '../../support/cluster/cluster.ts'
import { createDatabase } from '../../support/cluster/servers.ts'
import { compileAsUser } from '../../support/compile-as-user.ts'
import { waitUntil } from '../../support/wait-until.ts'

const BOOK_ID = '0b5f1c1e-7a54-4c57-9d0e-3f1f0f6f2a01'
const LAST_BOOK_ID = 'ffffffff-7a54-4c57-9d0e-3f1f0f6f2a01'

const SCHEMA = `
  create schema "Rights";
  create type "Mood" as enum ('calm', 'it''s grim');
  create domain grams as int;
  create table "Rights"."Country" (code text primary key, "Name" text not null);
  create table "Rights"."Publisher" (id bigint primary key, "Name" text not null, "countryCode" text references "Rights"."Country");
  create table "Book" (
    "bookId" uuid primary key, "Title" text not null, key text, mood "Mood" not null, moods "Mood"[], weights grams[],
    facts jsonb, price numeric(8, 2), printed date, added timestamp, lasts interval,
    "publisherId" bigint references "Rights"."Publisher", "sequelOf" uuid references "Book",
    letters int generated always as (length("Title")) stored);
  create table "Tag" (slug text primary key, label text not null);
  create table "BookTag" ("bookId" uuid references "Book", slug text references "Tag", primary key ("bookId", slug));
  create table review (id int, year int, "bookId" uuid not null references "Book", stars smallint, primary key (id, year))
    partition by range (year);
  create table review_old partition of review for values from (0) to (2030);
  create table review_new partition of review default;
  insert into "Rights"."Country" values ('KR', 'Korea');
  insert into "Rights"."Publisher" values (9007199254740993, 'Minumsa', 'KR');
  insert into "Book" values ('${BOOK_ID}', 'Salt', 'k', 'calm', '{calm,"it''s grim"}', '{300}', '{"pages": [1, 2]}', 12.50,
    '2020-02-29', '2020-03-01 09:00', '2 hours', 9007199254740993, null);
  insert into "Tag" values ('sea/side', 'Seaside'), ('한글', 'Hangul');
  insert into "BookTag" values ('${BOOK_ID}', 'sea/side');
  insert into review values (1, 2029, '${BOOK_ID}', 4);`

/** Reserved words, spaces in names, composite keys, and repeated and self-referencing foreign keys. */
const EDGE_CASE_SCHEMA = `
  create table "user" ("user id" bigint primary key, key text unique, boss bigint references "user");
  create table "zip code" (country text, zip text, city text, primary key (country, zip));
  create table currency (code char(3) primary key);
  create table "order" (id int primary key, tenant int, "select" text, parent_id int references "order",
    "ship to" bigint references "user", "bill to" bigint references "user", cur char(3) references currency,
    country text, zip text, foreign key (country, zip) references "zip code", unique (tenant, id));
  create table "order line" (tenant int, "order" int, "line no" int, primary key (tenant, "order", "line no"),
    foreign key (tenant, "order") references "order" (tenant, id));
  create table attribute (order_id int references "order", key text, value text, primary key (order_id, key));
  create table remark (order_id int references "order", code text unique);
  insert into "user" values (1, 'ann'), (2, 'bob');
  insert into "zip code" values ('DE', '1010', 'Berlin'), ('AT', '1010', 'Wien');
  insert into "order" values (1, 7, 'a', null, 1, 2, null, 'AT', '1010'), (2, 7, 'b', 1, 2, 2, null, null, null);
  insert into "order line" values (7, 1, 2), (7, 1, 1);
  insert into attribute values (1, 'size', 'L'), (1, 'colour', 'red')`

// These tests share state and run in order: they take one project from an empty directory to a cluster.
const role = `reader_${randomBytes(4).toString('hex')}`
let projectDirectory
let ownerPool
let variables
let cluster

const getConfigPath = () => join(projectDirectory, 'thor.config.ts')

/** Runs a command in this process, since spawning a new one takes seconds. */
async function runCli(env, ...args) {
  let stdout = ''
  const logSpy = vi.spyOn(console, 'log').mockImplementation((text) => (stdout += text))
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value)
  try {
    await program.parseAsync(args, { from: 'user' })
    return { code: process.exitCode ?? 0, stdout }
  } catch (error) {
    return { code: getExitCode(error), stdout, stderr: error.message }
  } finally {
    process.exitCode = undefined
    logSpy.mockRestore()
    vi.unstubAllEnvs()
  }
}
const runInProject = (...args) => runCli(variables, ...args, '--config', getConfigPath())
const queryRows = async (text) => (await ownerPool.query(text)).rows
const SLOTS_SQL = 'select temporary from pg_replication_slots where database = current_database()'

beforeAll(async () => {
  projectDirectory = await mkdtemp(join(tmpdir(), 'thor-project-'))
  const url = new URL(await createDatabase())
  ownerPool = new pg.Pool({ connectionString: url.href })
  await ownerPool.query(`${SCHEMA} create role ${role} login replication; grant usage on schema "Rights" to ${role};
    alter role ${role} set default_transaction_read_only = on`)
  url.username = role
  variables = { THOR_SOURCE_URL: url.href, THOR_NAMESPACE: `t${role}`, THOR_PORT: '0' }
})

afterAll(async () => {
  await cluster?.close()
  await ownerPool.query(`drop owned by ${role}; drop role ${role}`)
  await ownerPool.end()
  await rm(projectDirectory, { recursive: true })
})

test('init writes a view, and prints the setup SQL without running it', async () => {
  const { code, stdout, stderr } = await runInProject('init', 'Book', '--json')
  expect(code, stderr).toBe(0)
  const { fields, sql, findings } = JSON.parse(stdout)
  expect(fields).toEqual(
    expect.arrayContaining(['book', 'publisher', 'country', 'sequelOf', 'tags', 'reviews']),
  )
  expect(findings.filter(({ severity, sql }) => severity === 'error' && !sql)).toEqual([])
  expect(sql).toContain(`GRANT SELECT ON "Rights"."Publisher" TO "${role}";`)
  expect(sql).toContain('ALTER TABLE public.review_new REPLICA IDENTITY FULL;')
  expect(sql).toMatch(/^BEGIN;\n.*^CREATE PUBLICATION .*^COMMIT;$/ms)
  // An index is optional, so the script has it as a comment.
  expect(sql).toMatch(/^-- {3}CREATE INDEX /m)
  expect(sql).not.toMatch(/^(CREATE INDEX|ALTER SYSTEM)/m)
  expect(new Set(findings.flatMap(Object.keys))).toEqual(new Set(['source', 'severity', 'problem', 'sql']))
  expect(await queryRows('select from pg_publication')).toEqual([])

  expect(await runInProject('check')).toMatchObject({ code: 1 })
  await ownerPool.query(sql)
  const checkResult = await runInProject('check', '--json')
  expect([checkResult.code, JSON.parse(checkResult.stdout).ok]).toEqual([0, true])
})

test('init handles unusual names and keys, in a CommonJS project with a BOM and CRLF line endings', async () => {
  const configPath = join(projectDirectory, 'edge-cases', 'thor.config.ts')
  await mkdir(join(projectDirectory, 'edge-cases'))
  await writeFile(join(projectDirectory, 'edge-cases', 'package.json'), '{ "type": "commonjs" }')
  const pool = new pg.Pool({ connectionString: await createDatabase() })
  const env = { THOR_SOURCE_URL: pool.options.connectionString }
  await pool.query(EDGE_CASE_SCHEMA).finally(() => pool.end())

  const { stdout, stderr } = await runCli(env, 'init', 'order', '--json', '--config', configPath)
  expect(stderr).toBeUndefined()
  const { findings, notes, fields } = JSON.parse(stdout)
  expect(findings.filter(({ sql }) => !sql)).toEqual([])
  expect(notes).toEqual([expect.stringMatching(/^remark is omitted, since it has no primary key/)])
  expect(fields).toEqual(expect.arrayContaining(['currency', 'parentCur']))

  await writeFile(configPath, `\uFEFF${(await readFile(configPath, 'utf8')).replaceAll('\n', '\r\n')}`)
  const explainResult = await runCli(env, 'explain', 'order', '1', '--json', '--config', configPath)
  expect(JSON.parse(explainResult.stdout).outputs[0].document).toMatchObject({
    shipTo: { user_key: 'ann' },
    billTo: { user_key: 'bob' },
    zipCode: { city: 'Wien' },
    children: [{ select: 'b' }],
    orderLines: [{ 'line no': 1 }, { 'line no': 2 }],
    attributes: [{ value: 'red' }, { value: 'L' }],
  })
  // The next test compiles it with this project's options, which allow no CommonJS.
  await rm(join(projectDirectory, 'edge-cases', 'package.json'))
})

test("types uses THOR_SOURCE_URL only for the first view's source", async () => {
  const directory = await mkdtemp(join(tmpdir(), 'thor-types-'))
  onTestFinished(() => rm(directory, { recursive: true }))
  const configArgs = ['--config', join(directory, 'thor.config.ts')]
  const runTypes = (source, extraVariables = {}) =>
    runCli({ ...variables, ...extraVariables }, 'types', '--source', source, ...configArgs)
  const readCommunityTypes = () => readFile(join(directory, 'thor.community.ts'), 'utf8')
  const missingUrlResult = {
    code: 2,
    stderr: expect.stringContaining('THOR_SOURCE_COMMUNITY_URL is not set'),
  }

  expect(await runTypes('community')).toMatchObject(missingUrlResult)
  expect((await runTypes('main')).stdout).toContain('from THOR_SOURCE_URL')

  await runCli(variables, 'init', 'Book', '--source', 'catalog', ...configArgs)
  expect((await runTypes('catalog')).stdout).toContain('from THOR_SOURCE_URL')
  expect(await runTypes('community', { THOR_SOURCE_COMMUNITY_URL: await createDatabase() })).toMatchObject({
    code: 0,
  })
  expect(await runTypes('community')).toMatchObject(missingUrlResult)
  expect(await readCommunityTypes()).not.toContain('Book')
})

test('the views compile, and their document types match the decoded values', async () => {
  await writeFile(
    join(projectDirectory, 'typed.ts'),
    `import type { DocumentOf } from 'thor-display'
     import type { bookView } from './thor.config.js'
     type IsEqual<A, B> = [A, B] extends [B, A] ? true : false
     type Document = DocumentOf<typeof bookView, 'books'>
     export const book: IsEqual<Omit<Document['book'], 'facts' | 'Book_key'>, {
       Title: string, mood: 'calm' | "it's grim", moods: ('calm' | "it's grim")[] | null, weights: number[] | null,
       price: string | null, printed: string | null, added: Date | null, lasts: string | null,
       publisherId: bigint | null, sequelOf: string | null, letters: number | null }> = true`,
  )
  expect(await compileAsUser(projectDirectory)).toEqual([])
})

test('dev follows changes, survives an invalid config, reloads, and leaves no slot when killed', async () => {
  await ownerPool.query(
    `insert into "Book" ("bookId", "Title", mood) values ('${LAST_BOOK_ID}', 'Last', 'calm')`,
  )
  const devProcess = spawn(
    process.execPath,
    ['api/cli/main.ts', 'dev', '--max-keys', '1', '--config', getConfigPath()],
    { cwd: REPOSITORY_ROOT, env: { ...process.env, ...variables } },
  )
  let output = ''
  for (const stream of [devProcess.stdout, devProcess.stderr]) stream.on('data', (text) => (output += text))
  const getBook = async (key = BOOK_ID) =>
    (await createClient(/.*Ready at (\S+)/s.exec(output)[1]).get(`/v1/books/${key}`)).body
  const originalConfig = await readFile(getConfigPath(), 'utf8')
  try {
    await waitUntil(() => expect(output).toContain('books: 1 live among the first 1 keys'))
    expect(await getBook(LAST_BOOK_ID)).toMatchObject({ status: 400, code: 'not-kept' })
    expect(await queryRows(SLOTS_SQL)).toEqual([{ temporary: true }])
    await ownerPool.query(`update "Rights"."Country" set "Name" = '한국'`)
    await waitUntil(async () => expect((await getBook()).country.Name).toBe('한국'))

    await writeFile(getConfigPath(), originalConfig.replace("'Title'", "'Titel'"))
    await waitUntil(() => expect(output).toContain('column "Titel" does not exist'))
    expect((await getBook()).book.Title).toBe('Salt')

    await writeFile(getConfigPath(), originalConfig.replace("'Title'", "'Title as title'"))
    await waitUntil(async () => expect((await getBook()).book.title).toBe('Salt'))
  } finally {
    devProcess.kill('SIGKILL')
    await once(devProcess, 'exit')
    await writeFile(getConfigPath(), originalConfig)
  }
  await waitUntil(async () => expect(await queryRows(SLOTS_SQL)).toEqual([]))
})

test('a role that can only read and replicate keeps the cluster fresh', async () => {
  cluster = await createCluster({
    config: getConfigPath(),
    sources: { main: variables.THOR_SOURCE_URL },
    variables: { THOR_NAMESPACE: variables.THOR_NAMESPACE },
  })
  await expect(cluster.sql.main('begin read write; delete from review')).rejects.toThrow(/permission denied/)
  const node = await cluster.start()
  await node.waitUntilReady()
  const getBook = async () => (await node.get(`/v1/books/${BOOK_ID}`)).body
  expect((await getBook()).book).toEqual({
    Title: 'Salt',
    Book_key: 'k',
    mood: 'calm',
    moods: ['calm', "it's grim"],
    weights: [300],
    facts: { pages: [1, 2] },
    price: '12.50',
    printed: '2020-02-29',
    added: '2020-03-01T09:00:00.000Z',
    lasts: 'PT2H',
    publisherId: '9007199254740993',
    sequelOf: null,
    letters: 4,
  })

  await ownerPool.query(`update "Rights"."Country" set "Name" = 'Corea'; update "Tag" set label = 'Coast' where slug = 'sea/side';
    insert into "BookTag" values ('${BOOK_ID}', '한글'); update review set year = 2031, stars = 5`)
  await waitUntil(async () =>
    expect(await getBook()).toMatchObject({
      country: { Name: 'Corea' },
      tags: [{ label: 'Coast' }, { label: 'Hangul' }],
      reviews: [{ year: 2031, stars: 5 }],
    }),
  )
  await cluster.waitForConvergence()
  expect(cluster.logs.filter(({ level }) => level > 30)).toEqual([])
  await node.stop()
})

test('explain shows the fresh document, its SQL and what differs from the store', async () => {
  variables = { ...variables, THOR_MONGO_URL: cluster.variables.THOR_MONGO_URL }
  const unchangedResult = await runInProject('explain', 'book', BOOK_ID, '--json')
  expect([unchangedResult.code, JSON.parse(unchangedResult.stdout).outputs[0].stored]).toEqual([0, 'same'])

  await ownerPool.query(`update "Book" set "Title" = 'Sand'`)
  const { code, stdout } = await runInProject('explain', 'book', BOOK_ID)
  expect(code).toBe(1)
  expect(stdout).toContain(`book ${BOOK_ID} is live.`)
  expect(stdout).toMatch(/section country, from main: 1 row in \d+ ms\n {2}select .*"Rights"."Country"/)
  expect(stdout).toContain("book.Title: stored 'Salt', fresh 'Sand'")
})

test('init writes a view with text keys, and reports row-level security as an error', async () => {
  await ownerPool.query('alter table "Tag" enable row level security')
  expect(await runInProject('init', 'Tag')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--force'),
  })
  const { findings, fields, sql } = JSON.parse(
    (await runInProject('init', 'Tag', '--force', '--json')).stdout,
  )
  expect(fields).toEqual(['tag', 'books'])
  expect(findings.filter(({ severity }) => severity === 'error')).toMatchObject([
    { sql: `ALTER ROLE "${role}" BYPASSRLS;` },
  ])
  expect(sql).toContain(`\n--   ALTER ROLE "${role}" BYPASSRLS;`)

  await ownerPool.query('alter table "Tag" disable row level security')
  const node = await cluster.start({ views: await loadViews(getConfigPath()) })
  await ownerPool.query(`update "Book" set "Title" = 'Silt'`)
  await waitUntil(async () =>
    expect((await node.get(`/v1/tags/${encodeURIComponent('sea/side')}`)).body.books).toMatchObject([
      { Title: 'Silt' },
    ]),
  )
})
