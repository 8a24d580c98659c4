import { waitUntil } from '../../../deploy/local/wait-until.ts'
import { createSequentialKeys } from '../workload.ts'
import { createBacklog } from './backlog.ts'
import { FAST_POLLING, measureMedian, measureMs } from './timing.ts'

const SAMPLE_COUNT = 7
/** The number of keys or entries per request, at scale 1. */
const PAGE_SIZE = 20

/** Requests that the console makes and that the OpenAPI document does not list. */
const CONSOLE_ROUTES = [
  '/',
  '/console/main.js',
  '/docs/json',
  '/ops/console/metadata',
  '/ops/console/metrics',
  '/ops/console/owed',
  '/ops/console/comparison/{view}/{key}',
  '/ops/console/history/{view}/{key}',
  '/ops/late?limit=1',
  '/ops/sweeps?view=product',
]

/** Measures every route of the OpenAPI document and of the console, while there is a backlog. */
export async function* measureRoutes(harness) {
  const { sql, db, callApi } = harness
  await createBacklog(harness)
  // Each row produces a signal, and a fan-out to its deals.
  await sql('update product set is_shown = not is_shown')
  const countSweeps = () => db.collection('_thor.sweeps').estimatedDocumentCount()
  const expectedSweepCount = (await countSweeps()) + harness.productCount
  yield [
    'a backlog of fan-outs, recorded',
    await measureMs(() => waitUntil(async () => (await countSweeps()) >= expectedSweepCount, FAST_POLLING)),
  ]
  await harness.waitUntilRouted()

  const { paths } = await callApi('GET', '/docs/json')
  const operations = [
    ...Object.entries(paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, { parameters }]) => [method.toUpperCase(), path, parameters]),
    ),
    ...CONSOLE_ROUTES.map((path) => ['GET', path]),
  ]
  const setups = createRouteSetups(harness)
  for (const [method, path, parameters = []] of operations) {
    const name = `${method} ${path}`
    const measureRequest = async () => {
      const { body, ...routeValues } = (await setups[name]?.()) ?? {}
      const url = buildUrl(path, parameters, { ...getParameterValues(harness), ...routeValues })
      return measureMs(() => callApi(method, url, body))
    }
    yield [name, await measureMedian(SAMPLE_COUNT, measureRequest)]
  }

  await db.collection('_thor.sweeps').deleteMany({ lane: 'backfill', state: 'running' })
  await harness.restartCluster('worker,api')
  const isDrained = async () => !(await db.collection('_thor.sweeps').findOne({ job: /^fan-out/ }))
  yield ['a backlog of fan-outs, drained', await measureMs(() => waitUntil(isDrained, FAST_POLLING))]
}

/** A value for each parameter that a route may have. */
function getParameterValues({ scale }) {
  const size = PAGE_SIZE * scale
  return {
    view: 'product',
    key: 1,
    keys: createSequentialKeys(size),
    limit: size,
    groupNo: 1,
    productNo: 1,
    questionNo: 1,
  }
}

function buildUrl(path, parameters, values) {
  const queryParameters = parameters.filter(
    ({ name, in: location }) => location === 'query' && name in values,
  )
  // As query parameters, `key` is an alternative to `keys`, and `view` is a filter.
  const query = queryParameters
    .filter(({ name }) => !['key', 'view'].includes(name))
    .map(({ name }) => `${name}=${values[name]}`)
  const resolvedPath = path.replace(/{(\w+)}/g, (_, name) => encodeURIComponent(values[name]))
  return query.length > 0 ? `${resolvedPath}?${query.join('&')}` : resolvedPath
}

/** By route: a setup that runs, unmeasured, before each request, and returns its body and parameters. */
function createRouteSetups(harness) {
  const { callApi, db } = harness
  const { view, keys } = getParameterValues(harness)
  const startSweep = () => callApi('POST', '/ops/sweeps', { view }).then(({ id }) => ({ id }))
  return {
    'POST /ops/highway': () => ({ body: { view, keys } }),
    'GET /ops/highway/{id}': () => callApi('POST', '/ops/highway', { view, keys }),
    'POST /ops/sweeps': () => ({ body: { view, keys } }),
    'GET /ops/sweeps/{id}': startSweep,
    'POST /ops/sweeps/{id}/pause': startSweep,
    'POST /ops/sweeps/{id}/resume': startSweep,
    'POST /ops/sweeps/{id}/cancel': startSweep,
    'POST /ops/key-lists/{view}': () => ({ body: { keys } }),
    'POST /ops/audits/{view}': () => db.collection('_thor.sweeps').deleteOne({ _id: `audit/${view}` }),
    'POST /ops/dead-messages/replay': async () => {
      await db.collection('_thor.replays').deleteMany()
      return { body: { to: keys.length - 1 } }
    },
  }
}
