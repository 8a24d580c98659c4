import { execFile } from 'node:child_process'
import { mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import pg from 'pg'
import { expect, onTestFinished, test } from 'vitest'
import { REPOSITORY_ROOT } from '../../deploy/local/thor.ts'
import { createDatabase } from '../support/cluster/servers.ts'

// In the checkout, a devDependency can mask a dependency that the published package does not declare.
test("the installed package writes, compiles and tests the walk-through's view", async () => {
  const projectDirectory = await mkdtemp(join(tmpdir(), 'thor-package-'))
  onTestFinished(() => rm(projectDirectory, { recursive: true }))
  const url = await createDatabase()
  const env = { ...process.env, THOR_SOURCE_URL: url, NODE_PATH: '' }
  const runCommand = async (cwd, command, ...args) =>
    (await promisify(execFile)(command, args, { cwd, env })).stdout

  const [, schemaSql] = /^```sql\n(.*?)^```/ms.exec(
    await readFile(join(REPOSITORY_ROOT, 'docs/guide/walkthrough.md'), 'utf8'),
  )
  const pool = new pg.Pool({ connectionString: url })
  await pool.query(schemaSql).finally(() => pool.end())
  await runCommand(REPOSITORY_ROOT, 'npm', 'pack', '--pack-destination', projectDirectory)
  const [tarballName] = await readdir(projectDirectory)
  await writeFile(join(projectDirectory, 'package.json'), '{ "type": "module" }')
  await runCommand(projectDirectory, 'npm', 'install', '--no-audit', '--no-fund', `./${tarballName}`)

  const { fields } = JSON.parse(await runCommand(projectDirectory, 'npx', 'thor', 'init', 'book', '--json'))
  expect(fields).toEqual(['book', 'publisher', 'country', 'tags'])

  await writeFile(
    join(projectDirectory, 'consumer.ts'),
    `import { testViews } from 'thor-display/testing'
     import { bookView } from './thor.config.js'
     const thor = await testViews({ views: [bookView], sql: ${JSON.stringify(schemaSql)} })
     await thor.sql("insert into book values (1, 'Salt', null)")
     const title: string | undefined = (await thor.document('books', 1))?.book.title
     console.log(title)
     await thor.close()`,
  )
  await runCommand(
    projectDirectory,
    'npx',
    'tsc',
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
    'consumer.ts',
  )
  expect(await runCommand(projectDirectory, process.execPath, 'consumer.js')).toBe('Salt\n')
})
