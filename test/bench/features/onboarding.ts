import { join } from 'node:path'
import pg from 'pg'
import { createSequentialKeys } from '../workload.ts'
import { measureMedian, measureMs } from './timing.ts'

/** The default size of `thor demo`, and a tenth of the default key limit of `thor dev`. */
const KEY_COUNT = 2000
const RELATED_TABLE_COUNT = 5
const UNRELATED_TABLE_COUNT = 50

/** The commands that a new user runs. Their cost grows with the schema and the view, or with the keys in memory. */
export async function* measureOnboarding(harness) {
  const { scale, runCli } = harness
  const variables = { THOR_SOURCE_URL: await createWarehouse(harness) }
  const configFlags = ['--config', join(harness.directory, 'thor.config.ts')]
  for (const args of [['init', 'item', '--force'], ['types'], ['check', '--sql']])
    yield [
      `thor ${args[0]}, new schema`,
      await measureMedian(3, () => measureMs(() => runCli([...args, ...configFlags], variables))),
    ]

  const keyCount = String(KEY_COUNT * scale)
  yield ['thor dev', await measureStartup(harness, ['dev', '--max-keys', keyCount], 'Ready at')]
  yield [
    'thor demo',
    await measureStartup(harness, ['demo'], 'is ready at', { THOR_DEMO_PRODUCTS: keyCount }),
  ]
}

async function measureStartup(harness, ...command) {
  let server
  const durationMs = await measureMs(async () => {
    server = await harness.launchCli(...command)
  })
  await server.stop()
  return durationMs
}

async function createWarehouse({ sql, scale, getDatabaseUrl }) {
  const columns = 'id bigint primary key, name text, added timestamptz, amount numeric'
  const statements = [
    `create table item (${columns})`,
    ...createSequentialKeys(RELATED_TABLE_COUNT * scale).map(
      (suffix) => `create table part${suffix} (${columns}, item_id bigint references item)`,
    ),
    ...createSequentialKeys(UNRELATED_TABLE_COUNT * scale).map(
      (suffix) => `create table other${suffix} (${columns})`,
    ),
    'insert into item (id) select generate_series(1, 100)',
    'analyze',
  ]
  await sql('create database warehouse')
  const client = new pg.Client(getDatabaseUrl('warehouse'))
  await client.connect()
  await client.query(statements.join(';')).finally(() => client.end())
  return getDatabaseUrl('warehouse')
}
