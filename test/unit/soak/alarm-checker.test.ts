import { appendFile, mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { AlarmChecker } from '../../soak/alarm-checker.ts'

const DRIFT = { alarm: 'drift', keys: ['19'] }

async function createChecker() {
  const directory = await mkdtemp(join(tmpdir(), 'thor-alarms-'))
  onTestFinished(() => rm(directory, { recursive: true }))
  const logFile = join(directory, 'worker.log')
  const append = (text) => appendFile(logFile, text)
  await append('{"msg":"Started."}\n')
  const checker = new AlarmChecker([logFile])
  await checker.beginFault('corruption', [DRIFT])
  return { checker, append, log: (entry) => append(`${JSON.stringify(entry)}\n`) }
}

test('an expected alarm is required, and counts once its line is complete', async () => {
  const { checker, append } = await createChecker()
  await append('{"alarm":"drift",')
  await expect(checker.assertExpectedAlarmsRaised()).rejects.toThrow('No process raised the alarms')
  await append('"view":"product","keys":["19"]}\n')
  await checker.assertExpectedAlarmsRaised()
  expect(checker.falseAlarms).toEqual([])
})

test('an alarm that also names another key, or follows the next fault, is false', async () => {
  const { checker, log } = await createChecker()
  await log({ alarm: 'drift', keys: ['19', '20'] })
  await checker.beginFault('outage')
  await log(DRIFT)
  await checker.checkNewAlarms()
  expect(checker.falseAlarms).toEqual([
    expect.stringMatching(/"corruption".*"20"/),
    expect.stringContaining('"outage"'),
  ])
})
