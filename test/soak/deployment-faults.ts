import assert from 'node:assert/strict'
import { fileURLToPath } from 'node:url'
import { type Fault, NO_DURATION } from './fault.ts'
import { STAGING_DATABASE } from './source-setup.ts'

const MISTYPED_CONFIG = fileURLToPath(new URL('mistyped.config.ts', import.meta.url))

/** Each starts a misconfigured process, which must exit with the given message. */
export function createDeploymentFaults({ variables }, startProcess): Fault[] {
  const createFault = (name, expectedMessage, options): Fault => ({
    name,
    durationRangeMs: NO_DURATION,
    async inject() {
      await assert.rejects(async () => (await startProcess(options)).kill(), expectedMessage)
      return () => {}
    },
  })
  return [
    createFault('Start a `host` on a staging database', /is not the one that the running cluster uses/, {
      args: ['--roles', 'host'],
      variables: { THOR_SOURCE_URL: new URL(`/${STAGING_DATABASE}`, variables.THOR_SOURCE_URL).href },
    }),
    createFault('Start a second cluster with the same namespace', /Another cluster uses the namespace/, {
      args: [],
      variables: { THOR_MONGO_URL: variables.THOR_MONGO_URL.replace('?', '_second?') },
    }),
    createFault('Deploy a typo in `liveWhen`', /--allow-removals/, { args: ['--config', MISTYPED_CONFIG] }),
  ]
}
