import { readFile } from 'node:fs/promises'
import type { TestProject } from 'vitest/node'
import { type ServerUrls, StartError } from '../../../deploy/local/servers.ts'
import { startTemporaryServers } from '../../../deploy/local/temporary-servers.ts'

declare module 'vitest' {
  interface ProvidedContext {
    /** Null when the servers cannot be installed. */
    servers: ServerUrls | null
  }
}

const MATCH_NO_TEST = /(?!)/

/** Runs once for each project that needs servers. The first run provides them to all. */
export default async function setup(project: TestProject) {
  const root = project.vitest.getRootProject()
  const teardown = 'servers' in root.getProvidedContext() ? undefined : await provideServers(root)
  if (root.getProvidedContext().servers === null) project.config.testNamePattern = MATCH_NO_TEST
  return teardown
}

async function provideServers(root: TestProject) {
  const file = process.env.THOR_TEST_SERVERS
  if (file) return root.provide('servers', await readUrls(file))
  try {
    const { urls, discard } = await startTemporaryServers()
    root.provide('servers', urls)
    return discard
  } catch (error) {
    const canSkip = error instanceof StartError && error.hasOnlyInstallErrors && process.env.CI !== 'true'
    if (!canSkip) throw error
    root.provide('servers', null)
    return () => console.error(`The tests on real servers were SKIPPED.\n${error.message}`)
  }
}

async function readUrls(file: string): Promise<ServerUrls> {
  try {
    return JSON.parse(await readFile(file, 'utf8'))
  } catch (cause) {
    throw new Error(
      `Cannot read THOR_TEST_SERVERS="${file}"; expected a JSON file of server URLs. Unset it, or run "npm run test:servers".`,
      {
        cause,
      },
    )
  }
}
