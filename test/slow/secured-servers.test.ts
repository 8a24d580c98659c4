import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { runCommand } from '../../deploy/local/command.ts'
import { startKafka } from '../../deploy/local/kafka.ts'
import { startRedis } from '../../deploy/local/redis.ts'
import { TOKEN } from '../support/cluster/cluster.ts'
import { startDedicatedServer } from '../support/cluster/dedicated-server.ts'
import { requestHighwayRebuild } from '../support/cluster/ops-client.ts'
import { createItemClusterForTest } from '../support/fixtures/item-cluster.ts'
import { waitUntil } from '../support/wait-until.ts'

const SECRET_PATTERN = /s3cr3t/

/** Creates a self-signed certificate for 127.0.0.1, and a keystore with the certificate and its key. */
async function createCertificate() {
  const dir = await mkdtemp(join(tmpdir(), 'thor-tls-'))
  onTestFinished(() => rm(dir, { recursive: true }))
  const [keyFile, certificateFile, keystoreFile] = ['key', 'certificate', 'keystore'].map((name) =>
    join(dir, `${name}.pem`),
  )
  const opensslArgs = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=thor -addext subjectAltName=IP:127.0.0.1'
  await runCommand(['openssl', ...opensslArgs.split(' '), '-keyout', keyFile, '-out', certificateFile])
  await writeFile(keystoreFile, `${await readFile(keyFile)}${await readFile(certificateFile)}`)
  return { certificateFile, keystoreFile }
}

test('Thor runs on Kafka with SASL over TLS and on Redis with a password, and exposes no secret', async () => {
  const { certificateFile, keystoreFile } = await createCertificate()
  const kafka = await startDedicatedServer(startKafka, {
    settings: {
      'listener.security.protocol.map': 'CLIENT:SASL_SSL,CONTROLLER:PLAINTEXT',
      'sasl.enabled.mechanisms': 'PLAIN',
      'sasl.mechanism.inter.broker.protocol': 'PLAIN',
      'listener.name.client.plain.sasl.jaas.config':
        'org.apache.kafka.common.security.plain.PlainLoginModule required username="thor" password="s3cr3t-kafka" user_thor="s3cr3t-kafka";',
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.location': keystoreFile,
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.location': certificateFile,
    },
  })
  const redis = await startDedicatedServer(startRedis, { settings: { requirepass: 's3cr3t-redis' } })
  const setCredentials = (url, credentials) => url.replace(/\/\/([^/]*@)?/, `//${credentials}@`)
  const cluster = await createItemClusterForTest({
    variant: 'details',
    variables: {
      THOR_TOKEN: `${TOKEN},s3cr3t-token`,
      THOR_KAFKA_BROKERS: kafka.url,
      THOR_KAFKA_CA_FILE: certificateFile,
      THOR_KAFKA_SASL: 'plain',
      THOR_KAFKA_USERNAME: 'thor',
      THOR_KAFKA_PASSWORD: 's3cr3t-kafka',
      THOR_REDIS_URL: setCredentials(redis.url, ':s3cr3t-redis'),
    },
  })

  for (const [setting, invalidVariables] of [
    ['THOR_KAFKA_BROKERS', { THOR_KAFKA_PASSWORD: 's3cr3t-wrong' }],
    ['THOR_KAFKA_BROKERS', { THOR_KAFKA_CA_FILE: '', THOR_KAFKA_TLS: 'true' }],
    ['THOR_REDIS_URL', { THOR_REDIS_URL: setCredentials(redis.url, ':s3cr3t-wrong') }],
    [
      'THOR_MONGO_URL',
      { THOR_MONGO_URL: setCredentials(cluster.variables.THOR_MONGO_URL, 'nobody:s3cr3t-wrong') },
    ],
    [
      'THOR_MONGO_URL',
      { THOR_MONGO_URL: setCredentials(cluster.variables.THOR_MONGO_URL, 'nobody:s3cr3t:%wrong') },
    ],
    [
      'THOR_SOURCE_MAIN_URL',
      { THOR_SOURCE_MAIN_URL: setCredentials(cluster.urls.main, 'nobody:s3cr3t-wrong') },
    ],
  ]) {
    const { message } = await cluster.start({ variables: invalidVariables }).catch((error) => error)
    expect(message).toContain(setting)
    expect(message).not.toMatch(SECRET_PATTERN)
  }

  const sourceUrl = setCredentials(cluster.urls.main, 'postgres:s3cr3t-postgres')
  const thor = await cluster.spawn({ variables: { THOR_SOURCE_MAIN_URL: sourceUrl } })
  await thor.waitUntilReady()
  await cluster.waitForVersion(1, await cluster.incrementVersion(1))
  expect((await requestHighwayRebuild(thor, [1])).body.state).toBe('done')

  await Promise.all([kafka.kill(), redis.kill()])
  await waitUntil(async () => expect((await thor.get('/healthz')).body.status).toBe('degraded'))
  const paths = ['/ops/health', '/ops/hosts', '/ops/late', '/ops/actors/item/1', '/metrics', '/docs/json']
  const responses = await Promise.all([requestHighwayRebuild(thor, [1]), ...paths.map(thor.get)])
  expect(responses.map(({ text }) => text).join()).not.toMatch(SECRET_PATTERN)
  expect(await thor.log()).not.toMatch(SECRET_PATTERN)
})
