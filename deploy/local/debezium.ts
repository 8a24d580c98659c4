import { mkdir, writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { findFreePort, LOOPBACK } from './free-port.ts'
import { formatProperties } from './kafka.ts'
import { getDebeziumCommand } from './kafka-program.ts'
import {
  createSpawner,
  launchServer,
  type Server,
  type ServerOptions,
  type ServerSettings,
} from './server.ts'
import { waitUntil } from './wait-until.ts'

const JSON_CONVERTER = 'org.apache.kafka.connect.json.JsonConverter'

/** Starts a standalone Kafka Connect worker with Debezium's PostgreSQL connector. `url` is its REST API. */
export async function startDebezium(options: ServerOptions & { kafka: string }): Promise<Server> {
  const command = await getDebeziumCommand()
  const dir = resolve(options.dir)
  const port = options.port ?? (await findFreePort())
  const url = `http://${LOOPBACK}:${port}`
  const settings = {
    'bootstrap.servers': options.kafka,
    listeners: url,
    'key.converter': JSON_CONVERTER,
    'value.converter': JSON_CONVERTER,
    'offset.storage.file.filename': join(dir, 'offsets'),
    'offset.flush.interval.ms': 1000,
    // The default scans every class of every jar.
    'plugin.discovery': 'service_load',
    ...options.settings,
  }
  const configFile = join(dir, 'connect.properties')
  await mkdir(dir, { recursive: true })
  await writeFile(configFile, formatProperties(settings))
  return launchServer({
    name: 'Kafka Connect',
    url,
    port,
    logFile: join(dir, 'connect.log'),
    readyLine: 'Kafka Connect started',
    spawn: createSpawner([...command, 'org.apache.kafka.connect.cli.ConnectStandalone', configFile]),
  })
}

/** Adds a connector for `databaseUrl`. `name` is the connector name, the slot name and the topic prefix. */
export async function addConnector(
  worker: Server,
  name: string,
  databaseUrl: string,
  settings: ServerSettings = {},
): Promise<void> {
  const { hostname, port, username, password, pathname } = new URL(databaseUrl)
  const config = {
    'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
    'database.hostname': hostname,
    'database.port': port,
    'database.user': decodeURIComponent(username),
    'database.password': decodeURIComponent(password),
    'database.dbname': decodeURIComponent(pathname.slice(1)),
    'plugin.name': 'pgoutput',
    'slot.name': name,
    'topic.prefix': name,
    'topic.creation.default.partitions': 2,
    'topic.creation.default.replication.factor': 1,
    ...settings,
  }
  const connectorUrl = `${worker.url}/connectors/${name}`
  const headers = { 'content-type': 'application/json' }
  const response = await fetch(`${connectorUrl}/config`, {
    method: 'PUT',
    headers,
    body: JSON.stringify(config),
  })
  if (!response.ok)
    throw new Error(`PUT ${connectorUrl}/config returned ${response.status}: ${await response.text()}`)
  await waitUntil(async () => {
    const status = (await (await fetch(`${connectorUrl}/status`)).json()) as {
      tasks?: { state: string; trace?: string }[]
    }
    const [task] = status.tasks ?? []
    if (task?.trace) throw new Error(`Connector "${name}" failed: ${task.trace}`)
    return task?.state === 'RUNNING'
  })
}
