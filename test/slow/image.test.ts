import { spawn } from 'node:child_process'
import { existsSync } from 'node:fs'
import { chmod, mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import pg from 'pg'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { runCommand } from '../../deploy/local/command.ts'
import { findFreePort, LOOPBACK } from '../../deploy/local/free-port.ts'
import { isRoot } from '../../deploy/local/package-managers.ts'
import { startPostgres } from '../../deploy/local/postgres.ts'
import { launchServer } from '../../deploy/local/server.ts'
import { REPOSITORY_ROOT } from '../../deploy/local/thor.ts'
import { createClient, createShopCluster } from '../support/cluster/cluster.ts'
import { buildWithoutContainer, copyContext } from '../support/dockerfile.ts'
import { createItemCluster, ITEM_CONFIG } from '../support/fixtures/item-cluster.ts'

const readText = (path) => readFile(join(REPOSITORY_ROOT, path), 'utf8')
let dir
let stages

beforeAll(async () => {
  dir = await mkdtemp(join(tmpdir(), 'thor-image-'))
  await chmod(dir, 0o755)
  await copyContext(REPOSITORY_ROOT, join(dir, 'context'))
  stages = await buildWithoutContainer(await readText('deploy/image/Dockerfile'), join(dir, 'context'), dir)
})

afterAll(() => rm(dir, { recursive: true }))

/** Runs the image's command as the image's user, who has no write access. Changing the user requires root. */
async function startImage({ root, workdir, env, user, entrypoint, command }, cluster) {
  const port = await findFreePort()
  const logFile = join(dir, `${port}.log`)
  const [uid, gid] = isRoot ? user.split(':').map(Number) : []
  const PATH = root + env.PATH.replace('$PATH', process.env.PATH)
  const variables = { ...env, PATH, ...cluster.variables, THOR_HOST: LOOPBACK, THOR_PORT: String(port) }
  const server = await launchServer({
    name: 'The image',
    url: `http://${LOOPBACK}:${port}`,
    port,
    logFile,
    readyLine: '"msg":"Started."',
    spawn: (options) =>
      spawn(entrypoint[0], command, { ...options, cwd: root + workdir, env: variables, uid, gid }),
  })
  onTestFinished(server.stop)
  const client = createClient(server.url)
  await client.waitUntilReady()
  return { ...client, stop: server.stop, log: () => readFile(logFile, 'utf8') }
}

test('the image serves the shop without root or development tools, and stops on SIGTERM', async () => {
  expect(stages.final.user).not.toMatch(/^0/)
  expect(existsSync(join(stages.final.root, 'app/node_modules/vitest'))).toBe(false)
  const cluster = await createShopCluster({ products: 20 })
  onTestFinished(cluster.close)
  const thor = await startImage(stages.final, cluster)
  expect((await thor.get('/v1/products/1')).body.price.sale).toBe(30_000)
  await thor.stop()
  expect(await thor.log()).toContain('"msg":"Stopped."')
})

test("the Dockerfile in the manual adds a project's views to the image", async () => {
  const [, dockerfile, baseImage] = (await readText('docs/operations/deployment.md')).match(
    /```dockerfile\n(FROM (\S+)[^`]+)```/,
  )
  const projectDirectory = join(dir, 'project')
  await mkdir(join(projectDirectory, 'views'), { recursive: true })
  const viewModule = await readText('test/support/fixtures/item-view.ts')
  await writeFile(
    join(projectDirectory, 'views/item-view.ts'),
    viewModule.replace('../../../actors/index.ts', 'thor-display'),
  )
  const config = await readFile(ITEM_CONFIG, 'utf8')
  await writeFile(join(projectDirectory, 'views/thor.config.ts'), `import 'kysely'\n${config}`)
  const { final } = await buildWithoutContainer(dockerfile, projectDirectory, dir, {
    [baseImage]: stages.final,
  })

  const cluster = await createItemCluster()
  onTestFinished(cluster.close)
  expect((await (await startImage(final, cluster)).get('/v1/items/1')).body.price).toEqual({
    amount: 100,
    until: null,
  })
})

test('the Compose seed script runs in the build stage and seeds a server', async () => {
  const postgres = await startPostgres({ dir: join(dir, 'postgres') })
  onTestFinished(postgres.stop)
  const { root, workdir } = stages.build
  const options = { cwd: root + workdir, env: { ...process.env, THOR_DEMO_PRODUCTS: '20' } }
  await runCommand([process.execPath, 'deploy/compose/seed.ts', postgres.url], options)
  const client = new pg.Client(new URL('/catalog', postgres.url).href)
  await client.connect()
  const { rows } = await client.query('select count(*)::int from product').finally(() => client.end())
  expect(rows).toEqual([{ count: 20 }])
})
