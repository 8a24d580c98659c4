import { spawn } from 'node:child_process'
import { readFile, symlink, writeFile } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { findFreePort, LOOPBACK } from './free-port.ts'
import { getCachePath } from './install-cache.ts'
import { unpackDebianPackage } from './package-managers.ts'
import { findOrInstallProgram } from './program.ts'
import { launchServer, type Server } from './server.ts'

const DEBIAN_PACKAGES = {
  prometheus: 'prometheus',
  promtool: 'prometheus',
  'prometheus-alertmanager': 'prometheus-alertmanager',
  amtool: 'prometheus-alertmanager',
}

/** Debian's packages would start services, so they are only unpacked. */
export function findMonitoringProgram(name: keyof typeof DEBIAN_PACKAGES): Promise<string> {
  const debianPackage = DEBIAN_PACKAGES[name]
  return findOrInstallProgram({
    name,
    installInstructions: `Put ${name} on PATH.`,
    getSearchDirectories: () => [join(getCachePath(debianPackage), 'usr/bin')],
    installFromDebian: () => unpackDebianPackage(debianPackage),
  })
}

/** `dir` must contain prometheus.yml. The data and the log are written there. */
export async function startPrometheus(dir: string): Promise<Server> {
  return startMonitoringServer(
    await findMonitoringProgram('prometheus'),
    dir,
    'Server is ready to receive web requests',
    [`--config.file=${join(dir, 'prometheus.yml')}`, `--storage.tsdb.path=${join(dir, 'prometheus')}`],
  )
}

/** `dir` must contain alertmanager.yml. The data and the log are written there. */
export async function startAlertmanager(dir: string): Promise<Server> {
  return startMonitoringServer(await prepareAlertmanager(dir), dir, 'Listening on', [
    `--config.file=${join(dir, 'alertmanager.yml')}`,
    `--storage.path=${join(dir, 'alertmanager')}`,
    '--cluster.listen-address=',
  ])
}

/**
 * Debian's build has the template path /usr/share/prometheus hard-coded. An unpacked executable is therefore
 * copied to `dir`, with that path replaced by a relative one of the same length.
 */
async function prepareAlertmanager(dir: string): Promise<string> {
  const name = 'prometheus-alertmanager'
  const programPath = await findMonitoringProgram(name)
  if (!programPath.startsWith(getCachePath(name))) return programPath
  const bytes = await readFile(programPath, 'latin1')
  const relocated = bytes.replaceAll('/usr/share/prometheus/', 'usr//share/prometheus/')
  await writeFile(join(dir, name), relocated, { encoding: 'latin1', mode: 0o755 })
  await symlink(join(getCachePath(name), 'usr'), join(dir, 'usr'))
  return join(dir, name)
}

async function startMonitoringServer(programPath: string, dir: string, readyLine: string, args: string[]) {
  const name = basename(programPath)
  const port = await findFreePort()
  return launchServer({
    name,
    url: `http://${LOOPBACK}:${port}`,
    port,
    logFile: join(dir, `${name}.log`),
    readyLine,
    spawn: (options) =>
      spawn(programPath, [`--web.listen-address=${LOOPBACK}:${port}`, ...args], { ...options, cwd: dir }),
  })
}
