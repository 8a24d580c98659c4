import { existsSync } from 'node:fs'
import { mkdir, writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { runCommand } from './command.ts'
import { findFreePort, LOOPBACK } from './free-port.ts'
import { getKafkaCommand } from './kafka-program.ts'
import {
  createSpawner,
  launchServer,
  type Server,
  type ServerOptions,
  type ServerSettings,
} from './server.ts'

/** Constant, so that a second broker can join the cluster. */
const CLUSTER_ID = 'dGhvci1sb2NhbC1rYWZrYQ'

export interface KafkaOptions extends ServerOptions {
  controllerPort?: number
}

/**
 * Starts one KRaft node that is both broker and controller. Its listeners are named CLIENT and CONTROLLER.
 */
export async function startKafka(options: KafkaOptions): Promise<Server> {
  const command = await getKafkaCommand()
  const dir = resolve(options.dir)
  const dataDirectory = join(dir, 'data')
  const port = options.port ?? (await findFreePort())
  const address = `${LOOPBACK}:${port}`
  const controllerAddress = `${LOOPBACK}:${options.controllerPort ?? (await findFreePort())}`
  const settings = {
    'process.roles': 'broker,controller',
    'node.id': 1,
    'controller.quorum.voters': `1@${controllerAddress}`,
    listeners: `CLIENT://${address},CONTROLLER://${controllerAddress}`,
    'advertised.listeners': `CLIENT://${address}`,
    'listener.security.protocol.map': 'CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT',
    'inter.broker.listener.name': 'CLIENT',
    'controller.listener.names': 'CONTROLLER',
    'log.dirs': dataDirectory,
    'auto.create.topics.enable': false,
    'group.initial.rebalance.delay.ms': 0,
    'group.min.session.timeout.ms': 500,
    'offsets.topic.num.partitions': 1,
    'offsets.topic.replication.factor': 1,
    'transaction.state.log.num.partitions': 1,
    'transaction.state.log.replication.factor': 1,
    'transaction.state.log.min.isr': 1,
    // The default takes a quarter of the heap.
    'log.cleaner.dedupe.buffer.size': 8 * 2 ** 20,
    ...options.settings,
  }
  const configFile = join(dir, 'server.properties')
  await mkdir(dir, { recursive: true })
  await writeFile(configFile, formatProperties(settings))
  if (!existsSync(join(dataDirectory, 'meta.properties'))) {
    await runCommand([
      ...command,
      'kafka.tools.StorageTool',
      'format',
      '--cluster-id',
      CLUSTER_ID,
      '--config',
      configFile,
    ])
  }
  return launchServer({
    name: 'Kafka',
    url: address,
    port,
    logFile: join(dir, 'kafka.log'),
    readyLine: 'Kafka Server started',
    spawn: createSpawner([...command, 'kafka.Kafka', configFile]),
  })
}

/** Escapes non-ASCII characters and backslashes, e.g. in paths: Java reads `.properties` files as Latin-1. */
export function formatProperties(settings: ServerSettings): string {
  const escapeCodeUnit = (codeUnit: string) => `\\u${codeUnit.charCodeAt(0).toString(16).padStart(4, '0')}`
  return Object.entries(settings)
    .map(([key, value]) => `${key}=${`${value}`.replace(/[^ -~]|\\/g, escapeCodeUnit)}\n`)
    .join('')
}
