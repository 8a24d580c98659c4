import { mkdir } from 'node:fs/promises'
import pLimit from 'p-limit'
import { type Command, runCommand, tryCommand } from './command.ts'
import { ensureCachedInstall } from './install-cache.ts'

export const isRoot = process.getuid?.() === 0

const withAptLock = pLimit(1)
let aptUpdated: Promise<unknown> | undefined

export function toRootCommand(command: Command): Command {
  return isRoot ? command : ['sudo', '-n', ...command]
}

export async function assertAptAvailable(): Promise<void> {
  if (!(await tryCommand(toRootCommand(['apt-get', '--version'])))) {
    throw new Error('apt-get is not available as root or through passwordless sudo.')
  }
}

const createAptCommand = (...args: string[]) =>
  toRootCommand([
    'env',
    'DEBIAN_FRONTEND=noninteractive',
    'apt-get',
    '-qy',
    '-oDPkg::Lock::Timeout=300',
    ...args,
  ])

function updateApt(): Promise<unknown> {
  // Ignore failure: one broken repository fails the update, but another may have the package.
  aptUpdated ??= tryCommand(createAptCommand('update'))
  return aptUpdated
}

/** Installs system-wide. `name` must be a package that starts no service. */
export function installAptPackage(name: string): Promise<void> {
  return withAptLock(async () => {
    await assertAptAvailable()
    await updateApt()
    logInstall(name, 'apt-get')
    await runCommand(createAptCommand('install', '--no-install-recommends', name))
  })
}

/** Unpacks package `name`, without its dependencies, into the cache directory of the same name. */
export function unpackDebianPackage(name: string): Promise<string> {
  return ensureCachedInstall(name, async (directory) => {
    await mkdir(directory)
    await withAptLock(updateApt)
    logInstall(name, 'apt-get')
    await runCommand(['apt-get', '-q', 'download', name], { cwd: directory })
    await runCommand(['sh', '-c', 'dpkg-deb -x *.deb . && rm *.deb'], { cwd: directory })
  })
}

/** Installs from conda-forge into the cache directory `name`, and returns its path. */
export function installCondaPackages(
  name: string,
  args: string[],
  env: NodeJS.ProcessEnv = {},
): Promise<string> {
  return ensureCachedInstall(name, async (directory) => {
    if (!(await tryCommand(['micromamba', '--version']))) throw new Error('micromamba is not on PATH.')
    logInstall(name, 'micromamba')
    await runCommand(
      ['micromamba', 'create', '-qy', '-p', directory, '--override-channels', '-c', 'conda-forge', ...args],
      {
        env: { ...process.env, ...env },
      },
    )
  })
}

export function logInstall(name: string, packageManager: string): void {
  console.error(`Installing ${name} with ${packageManager}. Later runs reuse it.`)
}
