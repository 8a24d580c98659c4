import { rmSync } from 'node:fs'
import { mkdtemp } from 'node:fs/promises'
import { tmpdir, totalmem } from 'node:os'
import { join } from 'node:path'
import { MongoClient } from 'mongodb'
import pg from 'pg'
import { createShutdownSignal } from '../../api/cli/common/exit.ts'
import { startServers } from '../../deploy/local/servers.ts'
import { openShopDatabases } from '../../deploy/local/shop-databases.ts'
import { waitUntil } from '../../deploy/local/wait-until.ts'
import { KafkaBroker } from '../../runtime/adapters/kafka/broker.ts'
import { forkRpcProcess } from './rpc.ts'

export const PARTITION_COUNT = 16
/** Applies to every product, and is inactive until a scenario activates it. */
export const STOREWIDE_COUPON_NO = 1_000_000
/** Applies to every fifth product, and is also inactive at first. */
export const PARTIAL_COUPON_NO = 1_000_001
/** MongoDB's own defaults. The local launcher configures a smaller cache. */
export const DEFAULT_STORE_CONFIG = {
  cacheBytes: (totalmem() - 2 ** 30) / 2,
  dirtyTarget: 5,
  dirtyTrigger: 20,
}
/** The runbook's settings for writes that are spread over many documents. */
export const TUNED_STORE_CONFIG = { ...DEFAULT_STORE_CONFIG, dirtyTarget: 30, dirtyTrigger: 50 }
/** For long waits during a measurement, where frequent polling would add load. */
export const SLOW_POLLING = { timeoutMs: 3_600_000, intervalMs: 100 }
export const TOKEN = 'bench'
const ROLES_BY_PROCESS = { router: ['router'], host: ['host', 'worker'], api: ['api'] }

/** Starts dedicated servers with production durability, generates the shop, and forks every measured process. */
export async function openHarness(productCount, isHistoryEnabled) {
  const directory = await mkdtemp(join(tmpdir(), 'thor-bench-'))
  process.on('exit', () => rmSync(directory, { recursive: true, force: true, maxRetries: 3 }))
  const servers = await startServers({
    dir: directory,
    settings: { postgres: { shared_buffers: '1GB', max_wal_size: '8GB' } },
  })
  createShutdownSignal().onabort = () => servers.kill().finally(() => process.exit(130))
  const shop = await openShopDatabases(servers.urls.postgres, productCount)
  // Unlike Thor's pool, this one has no timeouts, so an overloaded writer shows as latency and not as an error.
  const pool = new pg.Pool({ connectionString: shop.urls.catalog, max: 32 }).on('error', () => {})
  const sql = async (text, values?) => (await pool.query(text, values)).rows
  await insertInactiveCoupon(sql, STOREWIDE_COUPON_NO, 1)
  await insertInactiveCoupon(sql, PARTIAL_COUPON_NO, 5)
  await sql('vacuum analyze')

  const variables = {
    BENCH_HISTORY: isHistoryEnabled ? 'on' : '',
    THOR_PORT: '0',
    THOR_TOKEN: TOKEN,
    THOR_PARTITIONS: String(PARTITION_COUNT),
    THOR_SOURCE_URL: shop.urls.catalog,
    THOR_SOURCE_COMMUNITY_URL: shop.urls.community,
    THOR_KAFKA_BROKERS: servers.urls.kafka,
    THOR_MONGO_URL: servers.urls.mongo,
    THOR_REDIS_URL: servers.urls.redis,
  }
  const mongo = new MongoClient(servers.urls.mongo)
  const db = mongo.db('thor')
  const broker = new KafkaBroker({ brokers: [servers.urls.kafka], sessionTimeoutMs: 10_000 })
  const processes = {}
  const urls = {}

  const harness = {
    directory,
    productCount,
    sql,
    broker,
    processes,
    urls,
    db,
    servers: { postgres: servers.postgres, kafka: servers.kafka, mongo: servers.mongo, redis: servers.redis },

    /** Replaces any existing process that has this `name`. */
    async forkProcess(name, program = name) {
      await processes[name]?.stop()
      processes[name] = await forkRpcProcess(program, variables)
    },
    /** Starts Thor inside processes that are already forked. */
    async startThor(...processNames) {
      for (const name of processNames)
        urls[name] = await processes[name].call('start', ROLES_BY_PROCESS[name])
      if (processNames.includes('host'))
        await waitUntil(async () => (await harness.callOpsApi('hosts')).unowned.length === 0, SLOW_POLLING)
    },
    async stopThor(processName) {
      await processes[processName].call('stop')
    },
    async callOpsApi(path, body?) {
      const method = body ? 'POST' : 'GET'
      const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' }
      const response = await fetch(`${urls.api}/ops/${path}`, {
        method,
        headers,
        body: body && JSON.stringify(body),
      })
      if (!response.ok)
        throw new Error(`${method} /ops/${path} returned ${response.status}: ${await response.text()}`)
      return response.json()
    },

    activateCoupon: (couponNo, percent) =>
      sql('update coupon set is_active = true, value = $2 where coupon_no = $1', [couponNo, percent]),
    configureStore: ({ cacheBytes, dirtyTarget, dirtyTrigger }) =>
      db.admin().command({
        setParameter: 1,
        wiredTigerEngineRuntimeConfig: [
          `cache_size=${Math.round(cacheBytes / 2 ** 20)}M`,
          `eviction_dirty_target=${dirtyTarget}`,
          `eviction_dirty_trigger=${dirtyTrigger}`,
        ].join(),
      }),

    isSweepRunning: async () => (await db.collection('_thor.sweeps').findOne({ state: 'running' })) !== null,
    waitUntilReady: (url = urls.api) =>
      waitUntil(async () => (await fetch(`${url}/readyz`)).ok, SLOW_POLLING),
    /** Waits until the router has published every change committed so far. */
    async waitUntilRouted() {
      const [{ lsn }] = await sql('select pg_current_wal_flush_lsn() as lsn')
      const query =
        "select from pg_replication_slots where slot_name = 'thor_catalog' and confirmed_flush_lsn >= $1"
      await waitUntil(async () => (await sql(query, [lsn])).length > 0, SLOW_POLLING)
    },
    /** Waits until every change committed so far is stored. */
    async waitUntilIdle() {
      await harness.waitUntilRouted()
      const isIdle = async () =>
        !(await harness.isSweepRunning()) && (await harness.callOpsApi('hosts')).lag === 0
      await waitUntil(isIdle, SLOW_POLLING)
    },
    /** Drift invalidates a scenario's result. */
    async assertNoDrift(keys) {
      const driftedKeys = await processes.auditor.call('audit', [...new Set(keys)])
      if (driftedKeys.length > 0)
        throw new Error(`${driftedKeys.length} keys have drifted, including ${driftedKeys.slice(0, 5)}.`)
    },

    /** Restores the state that every scenario starts from. */
    async resetAfterFailure() {
      await resetProcesses()
      await harness.startThor(...Object.keys(ROLES_BY_PROCESS))
      await harness.waitUntilIdle()
    },

    async close() {
      await Promise.all(Object.values(processes).map((process) => process.stop()))
      await Promise.all([shop.stop(), pool.end(), mongo.close(), broker.close()])
      await servers.kill()
    },
  }
  async function resetProcesses() {
    await harness.configureStore(TUNED_STORE_CONFIG)
    for (const name of Object.keys(ROLES_BY_PROCESS)) await harness.forkProcess(name, 'thor')
    for (const name of ['baseline', 'floor', 'auditor']) await harness.forkProcess(name)
  }
  await resetProcesses()
  return harness
}

/** The coupon applies to each product whose number is a multiple of `stride`. */
async function insertInactiveCoupon(sql, couponNo, stride) {
  await sql(
    `insert into coupon (coupon_no, name, kind, value, is_active) values (${couponNo}, '특가 쿠폰', 'rate', 40, false)`,
  )
  await sql(
    `insert into product_coupon (product_no, coupon_no)
     select product_no, ${couponNo} from product where product_no % ${stride} = 0`,
  )
}
