import { existsSync } from 'node:fs'
import { join } from 'node:path'
import type { Command } from './command.ts'
import { getCachePath } from './install-cache.ts'
import { installAptPackage, installCondaPackages } from './package-managers.ts'
import { findOrInstallProgram, findProgram, InstallError, type Program } from './program.ts'

const EMULATED_CACHE_NAME = 'mongod-x86-64'
const CONDA_PACKAGE = 'mongodb=8.0'
const INSTALL_INSTRUCTIONS = 'Install MongoDB 8 and put mongod and mongos on PATH, or install micromamba.'

const QEMU: Program = {
  name: 'qemu-x86_64-static',
  installInstructions: 'Install qemu-user-static.',
  installFromDebian: () => installAptPackage('qemu-user-static'),
}

/**
 * Returns the command for a MongoDB program: native if available, otherwise x86-64 under QEMU on Linux arm64.
 */
export async function getMongoCommand(name: 'mongod' | 'mongos'): Promise<Command> {
  const nativeProgram: Program = {
    name,
    installInstructions: INSTALL_INSTRUCTIONS,
    condaPackage: CONDA_PACKAGE,
    getSearchDirectories: () => [join(getCachePath('mongod'), 'bin')],
  }
  const installedPath = await findProgram(nativeProgram)
  if (installedPath) return [installedPath]
  if (existsSync(getCachePath(EMULATED_CACHE_NAME))) return getEmulatedCommand(name)
  try {
    return [await findOrInstallProgram(nativeProgram)]
  } catch (nativeError) {
    if (process.platform !== 'linux' || process.arch !== 'arm64') throw nativeError
    return getEmulatedCommand(name)
  }
}

async function getEmulatedCommand(name: string): Promise<Command> {
  const packages = ['--platform', 'linux-64', CONDA_PACKAGE, 'sysroot_linux-64=2.28']
  const condaPrefix = await installCondaPackages(EMULATED_CACHE_NAME, packages, {
    CONDA_OVERRIDE_GLIBC: '2.36',
  }).catch((error) => {
    throw new InstallError(name, INSTALL_INSTRUCTIONS, [`conda-forge, for emulation: ${error.message}`])
  })
  const sysroot = join(condaPrefix, 'x86_64-conda-linux-gnu', 'sysroot')
  // Otherwise the host's x86-64 libc may be loaded, which does not match the sysroot's loader.
  const libraryPathVariable = `LD_LIBRARY_PATH=${join(sysroot, 'lib64')}`
  return [
    await findOrInstallProgram(QEMU),
    '-cpu',
    'max',
    '-L',
    sysroot,
    '-E',
    libraryPathVariable,
    join(condaPrefix, 'bin', name),
  ]
}
