import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { mkdir, mkdtemp, rm } from 'node:fs/promises'
import { connect } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Redis } from 'ioredis'
import { MongoClient } from 'mongodb'
import pg from 'pg'
import { expect, onTestFinished, test, vi } from 'vitest'
import { ensureCachedInstall, getCachePath } from '../../../deploy/local/install-cache.ts'
import { startPostgres } from '../../../deploy/local/postgres.ts'
import { startRedis } from '../../../deploy/local/redis.ts'
import { applyKafkaJsPatches } from '../../../runtime/adapters/kafka/kafkajs-patches.ts'
import { createKafkaClient } from '../../support/cluster/kafka-client.ts'
import { createDatabase, servers } from '../../support/cluster/servers.ts'
import { startProxy } from '../../support/faults/proxy.ts'

applyKafkaJsPatches()

async function createPrivateDirectory() {
  const directory = await mkdtemp(join(tmpdir(), 'thor-launcher-'))
  onTestFinished(() => rm(directory, { recursive: true, force: true }))
  return directory
}

async function runQuery(url, sql, options = {}) {
  const client = new pg.Client({ connectionString: url, ...options })
  await client.connect()
  return (await client.query(sql).finally(() => client.end())).rows
}

function isListening(port) {
  const socket = connect(port, '127.0.0.1')
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy())
}

test('the shared servers have the configuration that Thor requires', async () => {
  expect(await runQuery(await createDatabase(), 'show wal_level')).toEqual([{ wal_level: 'logical' }])

  const redis = new Redis(servers.redis)
  onTestFinished(() => redis.disconnect())
  expect(await redis.info('memory')).toContain('maxmemory_policy:noeviction')

  const mongo = new MongoClient(servers.mongo)
  onTestFinished(() => mongo.close())
  expect(await mongo.db().command({ hello: 1 })).toMatchObject({ setName: 'thor', isWritablePrimary: true })

  const kafka = createKafkaClient(servers.kafka).admin()
  onTestFinished(() => kafka.disconnect())
  const { brokers } = await kafka.describeCluster()
  expect(brokers.map(({ host, port }) => `${host}:${port}`)).toEqual([servers.kafka])
})

test('PostgreSQL keeps its port and data after a crash, in a directory that other users cannot access', async () => {
  const postgres = await startPostgres({ dir: join(await createPrivateDirectory(), 'postgres') })
  onTestFinished(() => postgres.stop())
  await runQuery(postgres.url, 'create table persisted as select 1 as id')
  await postgres.kill()
  expect(await isListening(postgres.port)).toBe(false)
  await postgres.start()
  expect(await runQuery(postgres.url, 'table persisted')).toEqual([{ id: 1 }])
})

test('the error of a failed start includes the end of the log', async () => {
  const startPromise = startRedis({ dir: await createPrivateDirectory(), settings: { 'no-such-setting': 1 } })
  await expect(startPromise).rejects.toThrow(/Redis did not start.*no-such-setting/s)
})

test('a server exits when its parent process is killed', async () => {
  const script = `
    const { startRedis } = await import('./deploy/local/redis.ts')
    process.stdout.write(String((await startRedis({ dir: process.argv[1] })).port))`
  const parent = spawn(process.execPath, [
    '--input-type=module',
    '-e',
    script,
    await createPrivateDirectory(),
  ])
  onTestFinished(() => void parent.kill('SIGKILL'))
  const port = Number(await once(parent.stdout, 'data'))
  expect(await isListening(port)).toBe(true)
  parent.kill('SIGKILL')
  await expect.poll(() => isListening(port), { timeout: 30_000 }).toBe(false)
})

test('an installation is cached only after it completes', async () => {
  vi.stubEnv('XDG_CACHE_HOME', await createPrivateDirectory())
  onTestFinished(() => void vi.unstubAllEnvs())
  const failedInstall = ensureCachedInstall('tool', async (directory) => {
    await mkdir(directory)
    expect(existsSync(getCachePath('tool'))).toBe(false)
    throw new Error('interrupted')
  })
  await expect(failedInstall).rejects.toThrow('interrupted')
  const directory = await ensureCachedInstall('tool', (directory) =>
    mkdir(join(directory, 'bin'), { recursive: true }),
  )
  expect(existsSync(join(directory, 'bin'))).toBe(true)
})

test('the proxy cuts, hangs and restores', async () => {
  const proxy = await startProxy(servers.postgres)
  onTestFinished(() => proxy.close())
  proxy.cut()
  await expect(runQuery(proxy.url, 'select 1')).rejects.toThrow(/ECONNRESET|EPIPE|terminated/)
  proxy.hang()
  await expect(runQuery(proxy.url, 'select 1', { connectionTimeoutMillis: 200 })).rejects.toThrow('timeout')
  proxy.restore()
  expect(await runQuery(proxy.url, 'select 1 as id')).toEqual([{ id: 1 }])
})
