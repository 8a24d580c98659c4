import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { request } from 'node:https'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { parse, parseAllDocuments } from 'yaml'
import { runCommand } from '../../deploy/local/command.ts'
import { findDeploymentTool, startKubernetesApi } from '../../deploy/local/kubernetes.ts'
import { InstallError } from '../../deploy/local/program.ts'
import { REPOSITORY_ROOT } from '../../deploy/local/thor.ts'
import { ROLES } from '../../runtime/base/roles.ts'
import { getHostsGroup } from '../../runtime/messaging/signal-codec.ts'
import { parseClusterSettings } from '../../runtime/process/settings.ts'
import { getSignalsTopic } from '../../runtime/state/stream-ids.ts'
import { waitUntil } from '../support/wait-until.ts'

const CHART = 'deploy/helm/thor'
const toSetFlags = (...values) => values.flatMap((value) => ['--set', value])
const REQUIRED_FLAGS = toSetFlags(
  'image.repository=shop',
  'secretName=thor',
  'settings.THOR_KAFKA_BROKERS=kafka:9092',
)
const OPTIONAL_FLAGS = [
  ...toSetFlags('mongos.sidecar=true', 'mongos.configdb=config/cfg:27019', 'mongos.keyFileSecretName=key'),
  ...toSetFlags('filesSecretName=files', 'image.pullSecrets={pull}', 'roles.host.nodeSelector.disk=ssd'),
  ...toSetFlags('settings.THOR_NAMESPACE=shop', 'monitoring.podMonitor=true'),
  ...['--set-json', 'settings.THOR_MAX_ACTORS=1000000'],
  ...['--set-file', 'monitoring.rules=deploy/prometheus/alerts.yml'],
]

/** Skips the test if the program is not available for this architecture. */
const skipIfNotInstallable = (skip, installPromise) =>
  installPromise.catch((error) => {
    skip(error instanceof InstallError && process.arch !== 'x64', 'conda-forge has this tool for x86-64 only')
    throw error
  })

async function createToolRunner(skip, name) {
  const program = await skipIfNotInstallable(skip, findDeploymentTool(name))
  return (args, variables = {}) =>
    runCommand([program, ...args], { cwd: REPOSITORY_ROOT, env: { ...process.env, ...variables } })
}

async function renderChart(skip, ...args) {
  const helm = await createToolRunner(skip, 'helm')
  const text = await helm(['template', 'shop', CHART, '--kube-version', '1.29.0', ...args])
  return parseAllDocuments(text).map((document) => document.toJS())
}

async function callApiServer({ url, token, ca }, path, object?) {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' }
  const apiRequest = request(url + path, { method: object ? 'POST' : 'GET', headers, ca })
  const [response] = await once(apiRequest.end(JSON.stringify(object)), 'response')
  const { message } = await json(response)
  return { status: response.statusCode, message, warning: response.headers.warning }
}

test('Compose accepts compose.yaml, and its settings, mounts and scrape targets are valid', async ({
  skip,
}) => {
  const compose = await createToolRunner(skip, 'docker-compose')
  const args = ['-f', 'deploy/compose/compose.yaml', 'config', '--format', 'json']
  await expect(compose(args, { THOR_TOKEN: '' })).rejects.toThrow('THOR_TOKEN')
  const { services } = JSON.parse(await compose(args, { THOR_TOKEN: 'secret' }))

  for (const role of ROLES) {
    expect(services[role].command).toEqual(['start', '--roles', role])
    const { tokens, redisUrl, cacheUrl } = parseClusterSettings(services[role].environment)
    expect(tokens).toEqual(['secret'])
    const getEvictionPolicy = (url) => services[new URL(url).hostname].command.at(-1)
    expect([redisUrl, cacheUrl].map(getEvictionPolicy)).toEqual(['noeviction', 'allkeys-lru'])
  }
  for (const { volumes = [], ports = [] } of Object.values(services)) {
    for (const { type, source } of volumes) expect(type === 'volume' || existsSync(source), source).toBe(true)
    for (const { host_ip } of ports) expect(host_ip).toBe('127.0.0.1')
  }
  const prometheus = parse(await readFile(join(REPOSITORY_ROOT, 'deploy/prometheus/prometheus.yml'), 'utf8'))
  expect(prometheus.scrape_configs[0].dns_sd_configs[0].names).toEqual(ROLES)
})

test('the chart passes helm lint, and reports missing or invalid values', async ({ skip }) => {
  const helm = await createToolRunner(skip, 'helm')
  expect(await helm(['lint', '--strict', CHART, ...REQUIRED_FLAGS, ...OPTIONAL_FLAGS])).toContain(
    '0 chart(s) failed',
  )
  for (const [value, error] of [
    ['image.repository=', 'Set image.repository'],
    ['secretName=', 'Set secretName'],
    ['settings.THOR_KAFKA_BROKERS=', 'Set settings.THOR_KAFKA_BROKERS'],
    ['mongos.sidecar=true', 'Set mongos.configdb'],
    ['roles.host.autoscaling.maxReplicas=17', 'exceeds settings.THOR_PARTITIONS'],
  ])
    await expect(renderChart(skip, ...REQUIRED_FLAGS, ...toSetFlags(value))).rejects.toThrow(error)
})

test('Thor accepts the settings of the chart, and hosts scale on the lag of their consumer group', async ({
  skip,
}) => {
  const objects = await renderChart(skip, ...REQUIRED_FLAGS, ...OPTIONAL_FLAGS)
  const findObject = (kind, name) =>
    objects.find((object) => object.kind === kind && object.metadata.name === name)
  const { replicas, template } = findObject('Deployment', 'shop-thor-host').spec
  const env = template.spec.containers[0].env.map(({ name, value }) => [
    name,
    value?.replace('$(POD_IP)', 'pod'),
  ])
  const secret = { THOR_TOKEN: 'x', THOR_MONGO_URL: 'mongodb://m', THOR_REDIS_URL: 'redis://r' }
  const { options, advertisedUrl } = parseClusterSettings({ ...secret, ...Object.fromEntries(env) })

  expect([replicas, advertisedUrl, options.maxActors]).toEqual([undefined, 'http://pod:7400', 1_000_000])
  expect(findObject('ScaledObject', 'shop-thor-host').spec).toMatchObject({
    maxReplicaCount: 8,
    triggers: [
      {
        metadata: {
          topic: getSignalsTopic(options.namespace),
          consumerGroup: getHostsGroup(options.namespace),
        },
      },
    ],
  })
  const alerts = parse(await readFile(join(REPOSITORY_ROOT, 'deploy/prometheus/alerts.yml'), 'utf8'))
  expect(findObject('PrometheusRule', 'shop-thor').spec).toEqual(alerts)
})

test('a Kubernetes API server accepts the chart under the restricted pod standard', async ({ skip }) => {
  const dir = await mkdtemp(join(tmpdir(), 'thor-kubernetes-'))
  onTestFinished(() => rm(dir, { recursive: true }))
  const api = await skipIfNotInstallable(skip, startKubernetesApi(dir))
  onTestFinished(api.stop)
  const namespace = {
    metadata: { name: 'shop', labels: { 'pod-security.kubernetes.io/warn': 'restricted' } },
  }
  await waitUntil(async () =>
    expect((await callApiServer(api, '/api/v1/namespaces', namespace)).status).toBe(201),
  )

  const createObject = (object) => {
    const group = object.apiVersion === 'v1' ? '/api/v1' : `/apis/${object.apiVersion}`
    const path = `${group}/namespaces/shop/${object.kind.toLowerCase()}s`
    return callApiServer(api, `${path}?dryRun=All&fieldValidation=Strict`, object)
  }
  for (const args of [REQUIRED_FLAGS, [...REQUIRED_FLAGS, ...OPTIONAL_FLAGS]]) {
    // This server has no definitions of KEDA's and the Prometheus Operator's kinds.
    const builtInObjects = (await renderChart(skip, ...args)).filter(
      ({ apiVersion }) => !apiVersion.includes('.'),
    )
    expect(builtInObjects).toHaveLength(2 * ROLES.length + 3)
    for (const object of builtInObjects)
      await waitUntil(async () => expect(await createObject(object)).toEqual({ status: 201 }), 30_000)

    const insecureDeployment = builtInObjects.find(({ kind }) => kind === 'Deployment')
    insecureDeployment.spec.template.spec.securityContext = {}
    expect((await createObject(insecureDeployment)).warning).toContain('restricted')
  }
})

test('the chart passes --allow-removals only if allowRemovals is set', async ({ skip }) => {
  async function getHostArguments(...values) {
    const objects = await renderChart(skip, ...REQUIRED_FLAGS, ...toSetFlags(...values))
    const host = objects.find(
      ({ kind, metadata }) => kind === 'Deployment' && metadata.name === 'shop-thor-host',
    )
    return host.spec.template.spec.containers[0].args
  }
  expect(await getHostArguments()).toEqual(['start', '--roles', 'host'])
  expect(await getHostArguments('allowRemovals=true')).toEqual([
    'start',
    '--roles',
    'host',
    '--allow-removals',
  ])
})
