import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { MongoClient } from 'mongodb'
import { findFreePort, LOOPBACK } from './free-port.ts'
import { initiateReplicaSet, startReplicaSetMember } from './mongo.ts'
import { getMongoCommand } from './mongo-program.ts'
import { createSpawner, launchServer, type Server, type ServerOptions } from './server.ts'

const SHARD_NAMES = ['shard1', 'shard2']

/** Starts a replica set of three members, each of which can be killed and restarted. */
export async function startReplicaSet({ dir, settings }: ServerOptions) {
  const replicaSet = 'thor'
  const members = await startAllOrNone(
    [1, 2, 3].map((memberNumber) =>
      startReplicaSetMember({ dir: join(dir, `member${memberNumber}`), settings, replicaSet }),
    ),
  )
  const ports = members.map(({ port }) => port) as [number, ...number[]]
  await killOnFailure(members, () => initiateReplicaSet(replicaSet, ports))
  const url = `mongodb://${ports.map((port) => `${LOOPBACK}:${port}`)}/?replicaSet=${replicaSet}`
  return { url, members, kill: () => applyToAll(members, 'kill') }
}

/** Starts a config server, two single-member shards and `mongos`. `settings` apply to the shards. */
export async function startShardedMongo(options: ServerOptions): Promise<Server & { shards: Server[] }> {
  const dir = resolve(options.dir)
  const mongosCommand = await getMongoCommand('mongos')
  const replicaSets = ['config', ...SHARD_NAMES]
  const ports = await getPersistentPorts(dir, replicaSets.length)
  const seeds = replicaSets.map((name, index) => `${name}/${LOOPBACK}:${ports[index]}`)
  const members = await startAllOrNone(
    replicaSets.map((replicaSet, index) =>
      startReplicaSetMember({
        dir: join(dir, replicaSet),
        port: ports[index],
        replicaSet,
        role: index === 0 ? 'configsvr' : 'shardsvr',
        // A change stream waits for every shard, and by default an idle shard writes a no-op every 10
        // seconds.
        settings: { periodicNoopIntervalSecs: 1, ...(index > 0 && options.settings) },
        afterStart: (port) => initiateReplicaSet(replicaSet, [port]),
      }),
    ),
  )

  const port = options.port ?? (await findFreePort())
  const url = `mongodb://${LOOPBACK}:${port}/`
  const router = await killOnFailure(members, () =>
    launchServer({
      name: 'mongos',
      url,
      port,
      logFile: join(dir, 'mongos.log'),
      readyLine: 'Waiting for connections',
      spawn: createSpawner([
        ...mongosCommand,
        `--bind_ip=${LOOPBACK}`,
        `--port=${port}`,
        `--configdb=${seeds[0]}`,
        '--nounixsocket',
        '--setParameter=diagnosticDataCollectionEnabled=false',
        '--setParameter=mongosShutdownTimeoutMillisForSignaledShutdown=0',
      ]),
      afterStart: () => addShards(url, seeds.slice(1)),
    }),
  )
  const shards = members.slice(1)
  const shutdownOrder = [[router], shards, members.slice(0, 1)]
  return {
    url,
    port,
    shards,
    get pid() {
      return router.pid
    },
    async start() {
      await applyToAll(members, 'start')
      await router.start()
    },
    async stop() {
      for (const servers of shutdownOrder) await applyToAll(servers, 'stop')
    },
    kill: () => applyToAll(shutdownOrder.flat(), 'kill'),
  }
}

async function addShards(url: string, seeds: readonly string[]): Promise<void> {
  const client = new MongoClient(url)
  try {
    for (const addShard of seeds) await client.db('admin').command({ addShard })
  } finally {
    await client.close()
  }
}

/** The members' data contains each other's ports, so it can be reused only with the same ports. */
async function getPersistentPorts(dir: string, count: number): Promise<number[]> {
  const portsFile = join(dir, 'ports.json')
  const savedPorts = await readFile(portsFile, 'utf8').catch(() => undefined)
  if (savedPorts) return JSON.parse(savedPorts)
  const ports = await Promise.all(Array.from({ length: count }, () => findFreePort()))
  await mkdir(dir, { recursive: true })
  await writeFile(portsFile, JSON.stringify(ports))
  return ports
}

async function applyToAll(servers: readonly Server[], action: 'start' | 'stop' | 'kill'): Promise<void> {
  await Promise.all(servers.map((server) => server[action]()))
}

async function startAllOrNone(startPromises: readonly Promise<Server>[]): Promise<Server[]> {
  const outcomes = await Promise.allSettled(startPromises)
  const startedServers = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? outcome.value : []))
  return killOnFailure(startedServers, () => Promise.all(startPromises))
}

async function killOnFailure<T>(servers: readonly Server[], operation: () => Promise<T>): Promise<T> {
  try {
    return await operation()
  } catch (error) {
    await applyToAll(servers, 'kill')
    throw error
  }
}
