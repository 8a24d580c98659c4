import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { runCommand } from '../../deploy/local/command.ts'
import { installAptPackage } from '../../deploy/local/package-managers.ts'
import { findOrInstallProgram } from '../../deploy/local/program.ts'

const CONNECTION_COUNT = 32

// A load generator in JavaScript would use more CPU than the route that it measures, on the same cores.
const WRK = {
  name: 'wrk',
  installInstructions: 'Install wrk and put it on the path.',
  // Even `wrk --version` exits with an error code, so there is no way to probe it.
  isUsable: async () => true,
  installFromDebian: () => installAptPackage('wrk'),
}

/** Returns a function that requests `paths` round-robin, on all connections, for `durationSeconds`. */
export async function createHttpLoad(directory, url, paths) {
  const wrk = await findOrInstallProgram(WRK)
  const pathsFile = join(directory, 'paths.txt')
  await writeFile(pathsFile, paths.join('\n'))
  const script = join(import.meta.dirname, 'http-load.lua')
  return async (durationSeconds) => {
    const flags = [
      '-t1',
      `-c${CONNECTION_COUNT}`,
      `-d${durationSeconds}`,
      '--timeout=10',
      `--script=${script}`,
    ]
    const output = await runCommand([wrk, ...flags, url, '--', pathsFile])
    const { count, failed, seconds, ...latency } = JSON.parse(output.slice(output.indexOf('{')))
    if (failed > 0)
      throw new Error(`${failed} requests to ${url}${paths[0].split('?')[0]} failed; expected 0.`)
    // Little's law: each connection always has exactly one request in flight.
    const meanMs = (1000 * CONNECTION_COUNT * seconds) / count
    return { count, perSecond: count / seconds, meanMs, ...latency }
  }
}
