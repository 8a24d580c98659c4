import { spawnSync } from 'node:child_process'
import { mkdir, mkdtempDisposable, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { REPOSITORY_ROOT } from '../../deploy/local/thor.ts'

/** The import that each file makes, and the rule that it must violate. */
const IMPORTS = [
  ['runtime/state/legal.ts', '../base/target.ts', undefined],
  ['runtime/base/upward.ts', '../state/target.ts', 'no-upward-import'],
  ['runtime/highway/sideways.ts', '../retries/target.ts', 'no-upward-import'],
  ['runtime/sweeps/a.ts', './b.ts', 'no-cycle'],
  ['runtime/sweeps/b.ts', './a.ts', undefined],
  ['runtime/new-feature/unlisted.ts', '../base/target.ts', 'module-has-no-layer'],
  ['api/cli/adapter.ts', '../../runtime/adapters/target.ts', 'only-process-imports-adapters'],
  ['runtime/state/client.ts', '../../node_modules/mongodb/target.ts', 'only-adapters-import-clients'],
  ['actors/core/io.ts', 'node:fs', 'actors-do-no-io'],
  ['runtime/base/shop.ts', '../../actors/shop/target.ts', 'runtime-never-imports-shop'],
  ['actors/shop/internal.ts', '../core/target.ts', 'shop-uses-only-public-api'],
]

test('the layer check reports each kind of illegal import, even of types only', async () => {
  const directory = await mkdtempDisposable(join(tmpdir(), 'thor-layers-'))
  const createFile = async (path, text) => {
    await mkdir(dirname(join(directory.path, path)), { recursive: true })
    await writeFile(join(directory.path, path), `${text}\nexport type Exported = string\n`)
  }
  for (const [path, specifier] of IMPORTS) {
    if (specifier.endsWith('target.ts')) await createFile(join(dirname(path), specifier), '')
    await createFile(path, `import type { Exported as Imported } from '${specifier}'`)
  }
  const { status, stdout } = spawnSync(
    join(REPOSITORY_ROOT, 'node_modules/.bin/depcruise'),
    ['--config', join(REPOSITORY_ROOT, '.dependency-cruiser.mjs'), 'actors', 'runtime', 'api'],
    { cwd: directory.path, encoding: 'utf8', env: { ...process.env, NO_COLOR: '1' } },
  )
  await directory.remove()

  const violations = [...stdout.matchAll(/error (\S+): (\S+)/g)].map(([, rule, path]) => `${path} ${rule}`)
  expect(violations.sort()).toEqual(
    IMPORTS.flatMap(([path, , rule]) => (rule ? `${path} ${rule}` : [])).sort(),
  )
  expect(status).not.toBe(0)
})
