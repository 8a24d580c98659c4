import { mkdir, mkdtempDisposable, rename, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { ConfigWatcher } from '../../../api/cli/common/config-watcher.ts'

const POLL_OPTIONS = { interval: 200, timeout: 20_000 }

async function createHarness() {
  const directory = await mkdtempDisposable(join(tmpdir(), 'thor-watch-'))
  const watcher = new ConfigWatcher()
  onTestFinished(async () => {
    watcher.close()
    await directory.remove()
  })
  /** Repeats `save`, because the watcher reports nothing until its initial scan has ended. */
  const expectDetected = (save) =>
    expect.poll(async () => watcher.consumeChange() || (await save()), POLL_OPTIONS).toBe(true)
  return { watcher, expectDetected, directory: directory.path }
}

test('detects a file that is saved by renaming a temporary file over it', async () => {
  const { watcher, expectDetected, directory } = await createHarness()
  const configPath = join(directory, 'thor.config.ts')
  await writeFile(configPath, '')
  watcher.watch([directory])
  await expectDetected(async () => {
    await writeFile(`${configPath}.tmp`, crypto.randomUUID())
    await rename(`${configPath}.tmp`, configPath)
  })
  expect(watcher.consumeChange()).toBe(false)
})

test('detects changes in a subdirectory that is added later', async () => {
  const { watcher, expectDetected, directory } = await createHarness()
  const subdirectory = join(directory, 'views')
  await mkdir(subdirectory)
  watcher.watch([directory])
  await expectDetected(() => writeFile(join(directory, 'thor.config.ts'), crypto.randomUUID()))
  watcher.watch([directory, subdirectory, subdirectory])
  await expectDetected(() => writeFile(join(subdirectory, 'product.ts'), crypto.randomUUID()))
})
