import { execFile } from 'node:child_process'
import { mkdir, symlink, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { REPOSITORY_ROOT } from '../../deploy/local/thor.ts'

const resolveInCheckout = (path) => join(REPOSITORY_ROOT, path)

/** Makes `thor-display` resolve to this checkout's source, for both Node and the compiler. */
async function linkCheckout(projectDirectory) {
  const packageDirectory = join(projectDirectory, 'node_modules/thor-display')
  const exports = { '.': './source/actors/index.ts', './testing': './source/api/testing/index.ts' }
  await mkdir(packageDirectory, { recursive: true })
  await symlink(REPOSITORY_ROOT, join(packageDirectory, 'source'))
  await writeFile(join(packageDirectory, 'package.json'), JSON.stringify({ exports }))
}

/** Type-checks `projectDirectory` as a user's project, and returns the compiler's errors. */
export async function compileAsUser(projectDirectory) {
  const compilerOptions = { typeRoots: [resolveInCheckout('node_modules/@types')] }
  const project = { extends: resolveInCheckout('tsconfig.json'), compilerOptions, include: ['**/*.ts'] }
  await writeFile(join(projectDirectory, 'tsconfig.json'), JSON.stringify(project))
  await writeFile(join(projectDirectory, 'package.json'), '{ "type": "module" }')
  await linkCheckout(projectDirectory)
  return new Promise((resolve) =>
    execFile(
      process.execPath,
      [resolveInCheckout('node_modules/typescript/bin/tsc'), '--project', projectDirectory],
      (error, stdout) => resolve(error ? [stdout || error.message] : []),
    ),
  )
}
