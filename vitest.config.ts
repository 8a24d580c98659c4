import { defineConfig } from 'vitest/config'

const MINUTE_MS = 60_000

function defineProject(name: string, directories: string[], timeoutMs: number, globalSetup: string[] = []) {
  const include = directories.map((directory) => `test/${directory}/**/*.test.ts`)
  return { test: { name, include, globalSetup, testTimeout: timeoutMs, hookTimeout: timeoutMs } }
}

const realServers = ['test/support/cluster/global-setup.ts']

export default defineConfig({
  test: {
    maxWorkers: 2,
    teardownTimeout: MINUTE_MS,
    projects: [
      defineProject('node', ['unit', 'simulation', 'integration'], MINUTE_MS),
      defineProject('servers', ['contract', 'e2e'], 3 * MINUTE_MS, realServers),
      defineProject('slow', ['slow'], 15 * MINUTE_MS, realServers),
    ],
  },
})
