import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { cp, mkdir, mkdtemp, readdir, rm, symlink, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { findFreePort } from '../../deploy/local/free-port.ts'
import { REPOSITORY_ROOT } from '../../deploy/local/thor.ts'
import { createClient } from '../support/cluster/cluster.ts'
import { createItemClusterForTest } from '../support/fixtures/item-cluster.ts'
import { waitUntil } from '../support/wait-until.ts'

const CONFIG = `
import { type DocumentOf, defineConfig, postgres, view } from 'thor-display'

const main = postgres<{ item: { id: bigint; name: string } }>('main')
const item = view('item', { version: 1 })
  .root('core', main, {
    load: (db, keys) => db.selectFrom('item').where('id', 'in', keys).select(['id as key', 'name']),
    dirty: (on) => [on('item').key('id')],
  })
  .derive('shout', ['core'], ({ core }) => core.name.toUpperCase())
  .output('items', { fields: ['shout'] })

export const validDocument: DocumentOf<typeof item, 'items'> = { shout: 'A' }
// @ts-expect-error
export const invalidDocument: DocumentOf<typeof item, 'items'> = { shout: 1 }

export default defineConfig({ views: [item] })
`

const FULL_CONFIG = 'test/unit/actors/view/all-features.config.ts'

/** Prints the view definitions that the Thor at `root`, whose files end in `extension`, loads from each config. */
const PRINT_DEFINITIONS = `
const [root, extension, ...configFiles] = process.argv.slice(1)
const importThor = (path) => import(root + '/' + path + extension)
const { loadViews } = await importThor('api/cli/common/load-views')
const { compileViews } = await importThor('actors/view/config')
const configs = [compileViews((await importThor('actors/shop/index')).default)]
for (const file of configFiles) configs.push(await loadViews(file))
console.log(JSON.stringify(configs.map((views) => views.map((view) => view.definitionId))))
`

let tempDirectory
let repository

const runCommand = async (cwd, program, ...args) => (await promisify(execFile)(program, args, { cwd })).stdout

/** Copies the working tree to a new repository, so that the build does not overwrite the checkout's `dist`. */
beforeAll(async () => {
  tempDirectory = await mkdtemp(join(tmpdir(), 'thor-package-'))
  repository = join(tempDirectory, 'repository')
  const files = await runCommand(
    REPOSITORY_ROOT,
    'git',
    'ls-files',
    '-z',
    '--cached',
    '--others',
    '--exclude-standard',
  )
  for (const file of files.split('\0').filter((file) => file && existsSync(join(REPOSITORY_ROOT, file))))
    await cp(join(REPOSITORY_ROOT, file), join(repository, file))
  await runCommand(repository, 'git', 'init')
  await runCommand(repository, 'git', 'add', '.')
  await runCommand(
    repository,
    'git',
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.com',
    'commit',
    '-m',
    'Test',
  )
})
afterAll(() => rm(tempDirectory, { recursive: true, force: true }))

async function packTarball() {
  await symlink(join(REPOSITORY_ROOT, 'node_modules'), join(repository, 'node_modules'))
  await mkdir(join(repository, 'dist'))
  await writeFile(join(repository, 'dist/stale.js'), '')
  const [{ filename }] = JSON.parse(await runCommand(repository, 'npm', 'pack', '--json', '--silent'))
  return join(repository, filename)
}

describe.each([
  ['npm pack', packTarball],
  ['a git URL', async () => `git+file://${repository}`],
])('installed from %s', (_, getPackageSpec) => {
  let project

  beforeAll(async () => {
    project = await mkdtemp(join(tempDirectory, 'project-'))
    await writeFile(join(project, 'package.json'), '{"type":"module"}')
    await writeFile(join(project, 'thor.config.ts'), CONFIG)
    await runCommand(
      project,
      'npm',
      'install',
      '--engine-strict',
      '--prefer-offline',
      '--no-audit',
      '--no-fund',
      await getPackageSpec(),
    )
  })

  /** Starts the installed CLI and waits until it is ready. `stop` returns its exit code. */
  async function startThor(command, variables) {
    const port = await findFreePort()
    const env = { PATH: process.env.PATH, ...variables, THOR_PORT: String(port), THOR_LOG_LEVEL: 'error' }
    const child = spawn(join(project, 'node_modules/.bin/thor'), [command], {
      cwd: project,
      env,
      stdio: ['ignore', 'ignore', 'inherit'],
    })
    const exited = once(child, 'exit')
    const stop = async () => {
      child.kill()
      return (await exited)[0]
    }
    onTestFinished(stop)
    const client = createClient(`http://127.0.0.1:${port}`)
    await client.waitUntilReady()
    return { ...client, stop }
  }

  test('the package contains a fresh build, and no source or test', async () => {
    const files = await readdir(join(project, 'node_modules/thor-display'), { recursive: true })
    expect(files).toEqual(expect.arrayContaining(['LICENSE', 'README.md', 'dist/actors/index.d.ts']))
    expect(
      files.filter((file) => /^(dist\/)?(stale|test|deploy\/local)|^(actors|runtime)/.test(file)),
    ).toEqual([])
  })

  test('thor demo serves the shop, and stops cleanly', async () => {
    const demo = await startThor('demo', { THOR_DEMO_PRODUCTS: '200' })
    expect((await demo.get('/v1/products/1')).body.price.sale).toBe(30_000)
    await demo.call('PUT', '/demo/products/1/price', { sale: 25_000 })
    await waitUntil(async () => expect((await demo.get('/v1/products/1')).body.price.sale).toBe(25_000))
    for (const page of [
      '/',
      '/console/main.js',
      '/console/main.css',
      '/docs',
      '/docs/static/swagger-ui-bundle.js',
    ])
      expect((await demo.get(page)).status).toBe(200)
    expect(await demo.stop()).toBe(0)
  })

  test("thor start runs a user's thor.config.ts", async () => {
    const cluster = await createItemClusterForTest({ variant: 'labels' })
    const started = await startThor('start', cluster.variables)
    expect((await started.get('/v1/items/1')).body).toEqual({ key: '1', shout: 'ITEM 1' })
    expect(await started.stop()).toBe(0)
  })

  test('views have the same definitions as in a checkout', async () => {
    await cp(join(REPOSITORY_ROOT, FULL_CONFIG), join(project, 'all-features.config.ts'))
    await writeFile(join(project, 'shop.config.ts'), "export { default } from 'thor-display/shop'")
    const getDefinitions = async (cwd, ...args) =>
      JSON.parse(
        await runCommand(cwd, process.execPath, '--input-type=module', '-e', PRINT_DEFINITIONS, ...args),
      )

    const dist = join(project, 'node_modules/thor-display/dist')
    const installed = await getDefinitions(project, dist, '.js', 'shop.config.ts', 'all-features.config.ts')
    expect(installed).toEqual(
      await getDefinitions(REPOSITORY_ROOT, REPOSITORY_ROOT, '.ts', 'thor.config.ts', FULL_CONFIG),
    )
    // `thor demo` imports the shop directly, and `thor start` loads it through a config file.
    const [importedShop, configuredShop] = installed
    expect(importedShop).toEqual(Array(3).fill(expect.stringMatching(/^\d+-[\da-f]+$/)))
    expect(configuredShop).toEqual(importedShop)
  })

  test('the view API includes its type declarations', async () => {
    const options = ['--noEmit', '--strict', '--module', 'nodenext', '--target', 'es2026']
    const tsc = join(REPOSITORY_ROOT, 'node_modules/.bin/tsc')
    expect(
      await runCommand(project, tsc, ...options, 'thor.config.ts').catch((error) => error.stdout || error),
    ).toBe('')
  })
})
