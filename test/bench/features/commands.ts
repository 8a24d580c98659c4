import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { createSequentialKeys } from '../workload.ts'
import { measureMedian, measureMs } from './timing.ts'

const REPEATABLE_COMMANDS = [
  '--version',
  'check',
  'explain product 1',
  'inspect product 1',
  'highway product 1',
  'backfill product 1',
  'backfill list',
  'backfill watch load/product',
]

/** Measures each operator command from process start to exit. */
export async function* measureCommands(harness) {
  const { productCount, runCli } = harness
  const measureCommand = (commandLine) => measureMs(() => runCli(commandLine.split(' ')))
  for (const commandLine of REPEATABLE_COMMANDS)
    yield [`thor ${commandLine}`, await measureMedian(3, () => measureCommand(commandLine))]

  const { id } = await harness.callApi('POST', '/ops/sweeps', { view: 'product', rate: 1 })
  for (const action of ['pause', 'resume', 'cancel'])
    yield [`thor backfill ${action}`, await measureCommand(`backfill ${action} ${id}`)]

  const keysFile = join(harness.directory, 'keys.csv')
  await writeFile(keysFile, createSequentialKeys(productCount / 10).join('\n'))
  yield ['thor highway --file', await measureCommand(`highway product --file ${keysFile}`)]
  yield ['thor backfill --file', await measureCommand(`backfill product --file ${keysFile}`)]
  yield ['thor backfill --to', await measureCommand(`backfill product --to ${productCount / 10}`)]

  let secondProcess
  yield [
    'thor start',
    await measureMs(async () => {
      secondProcess = await harness.launchCli(['start', '--roles', 'worker,api'], 'Started.')
    }),
  ]
  yield ['thor start, stopping', await measureMs(secondProcess.stop)]
  await harness.waitUntilHistoryIdle()
}
