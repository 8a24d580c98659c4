import { existsSync, readdirSync, realpathSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { runCommand } from './command.ts'
import { assertAptAvailable, installAptPackage, isRoot, toRootCommand } from './package-managers.ts'
import { findOrInstallProgram } from './program.ts'

const DEBIAN_INSTALL_ROOT = '/usr/lib/postgresql'
const NO_CLUSTER_FILE = '/etc/postgresql-common/createcluster.d/thor.conf'
const NOBODY_ID = 65_534

/** PostgreSQL refuses to run as root, so root runs it as `nobody`. */
export const POSTGRES_USER = isRoot ? { uid: NOBODY_ID, gid: NOBODY_ID, cwd: '/' } : undefined

/** Returns the `bin` directory of a complete PostgreSQL installation, and installs one if necessary. */
export async function findPostgresBinDirectory(): Promise<string> {
  return resolveProgramDirectory(
    await findOrInstallProgram({
      name: 'postgres',
      installInstructions: `Install PostgreSQL 15 or later and put its bin directory on PATH${isRoot ? ', where users other than root can run it' : ''}.`,
      getSearchDirectories: listDebianBinDirectories,
      isUsable: isCompleteInstallation,
      installFromDebian,
      condaPackage: 'postgresql',
    }),
  )
}

function resolveProgramDirectory(programPath: string): string {
  return dirname(realpathSync(programPath))
}

/**
 * An installation on PATH may lack `initdb` or the share files, whose paths `initdb --show` prints unchecked.
 */
async function isCompleteInstallation(postgresPath: string): Promise<boolean> {
  const initdb = join(resolveProgramDirectory(postgresPath), 'initdb')
  const initdbOutput = await runCommand([initdb, '--show', '--pgdata=unused'], POSTGRES_USER).catch(() => '')
  const catalogFile = initdbOutput.match(/^POSTGRES_BKI=(.+)$/m)?.[1]
  return catalogFile !== undefined && existsSync(catalogFile)
}

function listDebianBinDirectories(): string[] {
  const versions = existsSync(DEBIAN_INSTALL_ROOT) ? readdirSync(DEBIAN_INSTALL_ROOT) : []
  return versions
    .sort((a, b) => Number(b) - Number(a))
    .map((version) => join(DEBIAN_INSTALL_ROOT, version, 'bin'))
}

/** By default, the package creates a cluster and runs it as a system service. */
async function installFromDebian(): Promise<void> {
  await assertAptAvailable()
  const script = 'mkdir -p "$(dirname "$0")" && echo "create_main_cluster = false" > "$0"'
  await runCommand(toRootCommand(['sh', '-c', script, NO_CLUSTER_FILE]))
  try {
    await installAptPackage('postgresql')
  } finally {
    await runCommand(toRootCommand(['rm', '-f', NO_CLUSTER_FILE]))
  }
}
