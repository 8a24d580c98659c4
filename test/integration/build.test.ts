import { execFile } from 'node:child_process'
import { glob, mkdir, mkdtempDisposable } from 'node:fs/promises'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { REPOSITORY_ROOT } from '../../deploy/local/thor.ts'

const IMPORT_ALL = 'for (const file of process.argv.slice(1)) await import(file)'

const runCommand = (program, ...args) => promisify(execFile)(program, args, { cwd: REPOSITORY_ROOT })

// The other tests run the TypeScript sources, so they cannot detect a fault in the compiler's output.
test('every compiled module can be imported', async () => {
  // Inside the repository, so that the output can resolve its dependencies.
  const parentDirectory = join(REPOSITORY_ROOT, '.thor')
  await mkdir(parentDirectory, { recursive: true })
  await using output = await mkdtempDisposable(join(parentDirectory, 'build-'))
  await runCommand('node_modules/.bin/tsc', '-p', 'tsconfig.build.json', '--outDir', output.path)
  const files = await Array.fromAsync(glob('**/*.js', { cwd: output.path, exclude: ['api/cli/main.js'] }))
  expect(files).toContain('actors/index.js')
  const paths = files.map((file) => join(output.path, file))
  await expect(
    runCommand(process.execPath, '--input-type=module', '-e', IMPORT_ALL, ...paths),
  ).resolves.toEqual({
    stdout: '',
    stderr: '',
  })
})
