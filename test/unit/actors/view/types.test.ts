import { spawnSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'

const resolvePath = (relativePath) => fileURLToPath(new URL(relativePath, import.meta.url))

// The compiler reports each `@ts-expect-error` in the fixture that suppresses no error.
test('invalid view definitions do not compile, and document types are inferred', () => {
  const { status, stdout, stderr } = spawnSync(
    process.execPath,
    [
      resolvePath('../../../../node_modules/typescript/bin/tsc'),
      '--project',
      resolvePath('types'),
      '--listFiles',
    ],
    { encoding: 'utf8' },
  )
  expect(stdout.split('\n').filter((line) => line.includes('error TS'))).toEqual([])
  expect(status, stderr).toBe(0)
  expect(stdout).toContain('types/fixture.ts')
})
