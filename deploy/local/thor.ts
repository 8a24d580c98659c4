import { spawn } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { LOOPBACK } from './free-port.ts'
import { launchServer, type Server } from './server.ts'

export const REPOSITORY_ROOT = fileURLToPath(new URL('../..', import.meta.url))

export interface ThorOptions {
  port: number
  logFile: string
  variables: Record<string, string | undefined>
  /** Arguments of `thor start`. */
  args: readonly string[]
}

/** Runs `thor start` in a child process, from the source in this repository. */
export function startThor({ port, logFile, variables, args }: ThorOptions): Promise<Server> {
  const env = { ...process.env, ...variables, THOR_PORT: String(port), THOR_LOG_LEVEL: 'info' }
  return launchServer({
    name: 'Thor',
    url: `http://${LOOPBACK}:${port}`,
    port,
    logFile,
    readyLine: '"msg":"Started."',
    spawn: (options) =>
      spawn(process.execPath, ['api/cli/main.ts', 'start', ...args], {
        ...options,
        env,
        cwd: REPOSITORY_ROOT,
      }),
  })
}
