import { once } from 'node:events'
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { runCommand } from '../../deploy/local/command.ts'
import { LOOPBACK } from '../../deploy/local/free-port.ts'
import { findMonitoringProgram, startAlertmanager, startPrometheus } from '../../deploy/local/prometheus.ts'
import { REPOSITORY_ROOT } from '../../deploy/local/thor.ts'
import { Barrier, interceptWrites } from '../support/faults/intercept.ts'
import { createItemCluster } from '../support/fixtures/item-cluster.ts'
import { waitUntil } from '../support/wait-until.ts'

const cwd = join(REPOSITORY_ROOT, 'deploy/prometheus')
const readText = (file) => readFile(join(cwd, file), 'utf8')
const runTool = async (name, ...args) => runCommand([await findMonitoringProgram(name), ...args], { cwd })
const readRules = async () => parse(await readText('alerts.yml')).groups.flatMap((group) => group.rules)

test('promtool accepts the configuration, and the rules pass their tests', async () => {
  expect(await runTool('promtool', 'check', 'config', 'prometheus.yml')).toContain('SUCCESS')
  expect(await runTool('promtool', 'test', 'rules', 'alerts.test.yml')).toContain('SUCCESS')
})

test('amtool accepts the routing', async () => {
  expect(await runTool('amtool', 'check-config', 'alertmanager.yml')).toContain('SUCCESS')
})

test('every alert has a test and an entry in the runbook', async () => {
  const [tests, runbook] = [
    await readText('alerts.test.yml'),
    await readText('../../docs/operations/runbook.md'),
  ]
  for (const { alert } of await readRules()) {
    expect(tests).toContain(`alertname: ${alert}\n`)
    expect(runbook).toContain(`### ${alert}\n`)
  }
})

describe('with real Prometheus and Alertmanager', () => {
  const writeBarrier = new Barrier()
  const slackMessages = []
  const slackServer = createServer(async (request, response) => {
    slackMessages.push(...(await json(request)).attachments)
    response.end('ok')
  })
  const monitoringServers = []
  let dir
  let cluster
  let node
  let prometheus

  /** Uses the shipped configuration, with only the addresses replaced and the intervals shortened. */
  beforeAll(async () => {
    dir = await mkdtemp(join(tmpdir(), 'thor-alerts-'))
    cluster = await createItemCluster({ itemCount: 50 })
    node = await cluster.start({ wrap: interceptWrites((_, write) => writeBarrier.pass().then(write)) })
    await node.waitUntilReady()
    await once(slackServer.listen(0, LOOPBACK), 'listening')

    const routing = parse(await readText('alertmanager.yml'))
    routing.global.slack_api_url_file = join(dir, 'webhook')
    Object.assign(routing.route, { group_wait: '1s', group_interval: '1s' })
    await writeFile(join(dir, 'webhook'), `http://${LOOPBACK}:${slackServer.address().port}/`)
    await writeFile(join(dir, 'alertmanager.yml'), stringify(routing))
    const alertmanager = await startAlertmanager(dir)
    monitoringServers.push(alertmanager)

    const toStaticConfig = ({ url }) => ({ static_configs: [{ targets: [new URL(url).host] }] })
    const config = {
      ...parse(await readText('prometheus.yml')),
      global: { scrape_interval: '2s', evaluation_interval: '1s' },
      alerting: { alertmanagers: [toStaticConfig(alertmanager)] },
      scrape_configs: [{ job_name: 'thor', ...toStaticConfig(node) }],
    }
    await writeFile(join(dir, 'prometheus.yml'), stringify(config))
    await writeFile(
      join(dir, 'alerts.yml'),
      (await readText('alerts.yml')).replaceAll(/for: \d+m/g, 'for: 15s'),
    )
    prometheus = await startPrometheus(dir)
    monitoringServers.push(prometheus)
  })

  afterAll(async () => {
    writeBarrier.open()
    for (const server of monitoringServers) await server.stop()
    slackServer.close()
    await cluster?.close()
    await rm(dir, { recursive: true })
  })

  test('a lag alert and its resolution are sent to Slack', async () => {
    const getTitles = () => slackMessages.map(({ title }) => title)
    writeBarrier.close()
    await cluster.sql('update price set amount = 101')
    await waitUntil(() => expect(getTitles()).toEqual(['[FIRING] ThorLagging thor']), 180_000)
    expect(slackMessages[0].text).toMatch(
      /^Live changes are .+ behind\.\nSee docs\/operations\/runbook\.md#thorlagging$/,
    )

    writeBarrier.open()
    await waitUntil(() => expect(getTitles().at(-1)).toBe('[RESOLVED] ThorLagging thor'))
    await cluster.waitForConvergence()
  })

  test('promtool accepts the metrics, the rules use only exported metrics, and the manual lists exactly those', async () => {
    const { text } = await node.get('/metrics')
    await writeFile(join(dir, 'metrics'), text)
    const promtool = await findMonitoringProgram('promtool')
    expect(await runCommand(['sh', '-c', '"$0" check metrics < metrics', promtool], { cwd: dir })).toBe('')

    const extractMetricNames = (text) => [...new Set(text.match(/\bthor_\w+/g))].sort()
    const exportedNames = extractMetricNames(text.match(/^# TYPE \w+/gm).join())
    expect(exportedNames).toEqual(expect.arrayContaining(extractMetricNames(await readText('alerts.yml'))))
    const manual = await readText('../../docs/operations/monitoring.md')
    expect(extractMetricNames(manual.match(/^\| `thor_.*?\|/gm).join())).toEqual(exportedNames)
  })

  test('every dashboard query returns a number', async () => {
    await node.post('/ops/audits/item', {})
    await cluster.sql('update price set amount = 102')
    const { panels } = JSON.parse(await readText('../grafana/dashboard.json'))
    for (const { expr } of panels.flatMap(({ targets }) => targets)) {
      const query = expr.replaceAll('$job', 'thor').replaceAll('$__rate_interval', '5m')
      await waitUntil(async () => {
        const response = await fetch(`${prometheus.url}/api/v1/query?${new URLSearchParams({ query })}`)
        const values = (await response.json()).data.result.map(({ value }) => Number(value[1]))
        expect(values.some(Number.isFinite), query).toBe(true)
      }, 30_000)
    }
  })
})
