import { mkdir } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { MongoClient } from 'mongodb'
import { findFreePort, LOOPBACK } from './free-port.ts'
import { getMongoCommand } from './mongo-program.ts'
import { createSpawner, launchServer, type Server, type ServerOptions } from './server.ts'
import { waitUntil } from './wait-until.ts'

const REPLICA_SET = 'thor'

/** Starts a single-member replica set. `settings` are `--setParameter` server parameters. */
export function startMongo(options: ServerOptions): Promise<Server> {
  return startReplicaSetMember({
    ...options,
    replicaSet: REPLICA_SET,
    afterStart: (port) => initiateReplicaSet(REPLICA_SET, [port]),
  })
}

export interface ReplicaSetMemberOptions extends ServerOptions {
  replicaSet: string
  role?: 'shardsvr' | 'configsvr'
  afterStart?(port: number): Promise<void>
}

/** Starts one `mongod`. It serves requests after `initiateReplicaSet` has added it to a replica set. */
export async function startReplicaSetMember(options: ReplicaSetMemberOptions): Promise<Server> {
  const mongodCommand = await getMongoCommand('mongod')
  const dir = resolve(options.dir)
  const dataDirectory = join(dir, 'data')
  const port = options.port ?? (await findFreePort())
  const settings = {
    diagnosticDataCollectionEnabled: false,
    shutdownTimeoutMillisForSignaledShutdown: 0,
    ...options.settings,
  }
  await mkdir(dataDirectory, { recursive: true })
  return launchServer({
    name: 'MongoDB',
    url: `mongodb://${LOOPBACK}:${port}/?replicaSet=${options.replicaSet}`,
    port,
    logFile: join(dir, 'mongo.log'),
    readyLine: 'Waiting for connections',
    spawn: createSpawner([
      ...mongodCommand,
      `--bind_ip=${LOOPBACK}`,
      `--port=${port}`,
      `--dbpath=${dataDirectory}`,
      `--replSet=${options.replicaSet}`,
      '--nounixsocket',
      '--wiredTigerCacheSizeGB=0.5',
      '--oplogSize=512',
      ...(options.role ? [`--${options.role}`] : []),
      ...Object.entries(settings).map(([key, value]) => `--setParameter=${key}=${value}`),
    ]),
    afterStart: async () => options.afterStart?.(port),
  })
}

/** Configures the members on `ports` as one replica set, and waits until it has a primary. */
export async function initiateReplicaSet(name: string, ports: [number, ...number[]]): Promise<void> {
  const hosts = ports.map((port) => `${LOOPBACK}:${port}`)
  const members = hosts.map((host, _id) => ({ _id, host }))
  const client = new MongoClient(`mongodb://${hosts[0]}/?directConnection=true`)
  const admin = client.db('admin')
  try {
    const storedConfig = await client.db('local').collection('system.replset').findOne()
    if (!storedConfig) {
      await admin.command({ replSetInitiate: { _id: name, members } })
    } else if (storedConfig.members.some(({ host }: { host: string }) => !hosts.includes(host))) {
      // Reused data still has the ports of the previous run.
      await admin.command({ replSetReconfig: { ...storedConfig, members }, force: true })
    }
    await waitUntil(async () => {
      const { primary, me, isWritablePrimary } = await admin.command({ hello: 1 })
      return isWritablePrimary || (primary !== undefined && primary !== me)
    })
  } finally {
    await client.close()
  }
}
