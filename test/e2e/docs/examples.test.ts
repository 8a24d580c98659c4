import { execFile } from 'node:child_process'
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { createJiti } from 'jiti'
import pg from 'pg'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import * as viewApi from '../../../actors/index.ts'
import { compileViews } from '../../../actors/view/config.ts'
import { program } from '../../../api/cli/program.ts'
import { runCommand } from '../../../deploy/local/command.ts'
import { REPOSITORY_ROOT } from '../../../deploy/local/thor.ts'
import { SourceConnectors } from '../../../runtime/process/profiles/source-connectors.ts'
import { createCluster } from '../../support/cluster/cluster.ts'
import { createDatabase } from '../../support/cluster/servers.ts'
import { compileAsUser } from '../../support/compile-as-user.ts'

const GUIDE_PAGES = ['walkthrough', 'views', 'recipes', 'testing']
const readPage = (page) => readFile(join(REPOSITORY_ROOT, 'docs', `${page}.md`), 'utf8')

function getHelpExample(command) {
  let help = ''
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp()
  return /Example:\n {2}(.*)/.exec(help)?.[1]
}

let examplesDirectory

// Each example is a module. One that starts with `// name.ts` can be imported by the others on its page.
beforeAll(async () => {
  examplesDirectory = await mkdtemp(join(tmpdir(), 'thor-docs-'))
  for (const page of GUIDE_PAGES) {
    const examples = [
      ...(await readPage(`guide/${page}`)).matchAll(/^```ts\n(?:\/\/ (\S+\.ts)\n)?(.*?)^```/gms),
    ]
    expect(examples, page).not.toEqual([])
    await mkdir(join(examplesDirectory, page))
    for (const [index, [, name = `example-${index}.ts`, code]] of examples.entries()) {
      await writeFile(join(examplesDirectory, page, name), code)
    }
  }
  expect(await compileAsUser(examplesDirectory)).toEqual([])
})
afterAll(() => rm(examplesDirectory, { recursive: true }))

test('the examples compile, and the example test passes', async () => {
  const args = ['--test', '--test-reporter=tap', join(examplesDirectory, 'testing/show.test.ts')]
  const { stdout } = await promisify(execFile)(process.execPath, args)
  expect(stdout).toContain('# pass 1')
})

test('Node loads the recipes without a build step', async () => {
  const files = await readdir(join(examplesDirectory, 'recipes'))
  const args = [...files.map((file) => `--import=./${file}`), '--print', '"loaded"']
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    cwd: join(examplesDirectory, 'recipes'),
  })
  expect(stdout).toBe('loaded\n')
})

test.each(['walkthrough', 'recipes'])('the views in %s pass the source checks', async (page) => {
  const url = await createDatabase()
  const pool = new pg.Pool({ connectionString: url })
  await pool.query(/^```sql\n(.*?)^```/ms.exec(await readPage(`guide/${page}`))[1]).finally(() => pool.end())
  const jiti = createJiti(examplesDirectory, { virtualModules: { 'thor-display': viewApi } })
  const modules = []
  for (const file of await readdir(join(examplesDirectory, page)))
    modules.push(await jiti.import(join(examplesDirectory, page, file)))
  const builders = modules.flatMap(Object.values).filter((value) => value.viewDefinition?.outputs.length)
  expect(builders).not.toEqual([])
  for (const builder of builders) {
    const views = compileViews({ views: [builder] })
    await using connectors = new SourceConnectors({ variables: { THOR_SOURCE_URL: url }, views })
    const diagnostics = await connectors.get(views[0].root.source).checkConfiguration()
    // A diagnostic with a SQL fix concerns the source's configuration, not the view.
    expect(diagnostics.filter(({ sql }) => !sql)).toEqual([])
  }
})

test('every command is in the manual, and its help has an example', async () => {
  const page = await readPage('reference/cli')
  const flattenCommands = (command) => [command, ...command.commands.flatMap(flattenCommands)]
  for (const command of program.commands) expect(page).toContain(`\`thor ${command.name()}`)
  for (const command of program.commands.flatMap(flattenCommands))
    expect(getHelpExample(command)).toMatch(new RegExp(`thor .*${command.name()}`))
})

test('the examples of pausing, resuming and cancelling a sweep work', async () => {
  const cluster = await createCluster({ config: join(REPOSITORY_ROOT, 'thor.config.ts') })
  onTestFinished(() => cluster.close())
  // With no worker, the audit stays in the running state.
  const node = await cluster.start({ roles: ['api'] })
  await node.post('/ops/audits/product')
  const { commands } = program.commands.find((command) => command.name() === 'backfill')
  const env = { ...process.env, ...cluster.variables, THOR_URL: node.url }
  const expectedStates = { pause: 'paused', resume: 'running', cancel: 'cancelled' }
  for (const [name, expectedState] of Object.entries(expectedStates)) {
    const [, ...args] = getHelpExample(commands.find((command) => command.name() === name)).split(' ')
    const argv = [process.execPath, 'api/cli/main.ts', ...args]
    expect(await runCommand(argv, { cwd: REPOSITORY_ROOT, env })).toContain(expectedState)
  }
})
